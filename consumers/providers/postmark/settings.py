"""The settings of `kind = "postmark"`, and of `service = "postmark"` over SMTP."""

import re
from typing import TYPE_CHECKING

from pydantic import Field, field_validator

from ..settings import ApiKey, HttpSettings, Secrets, WebhookSettings, each_secret

if TYPE_CHECKING:
    from ...mail.message import Message
    from ..contract import Provider
    from ..events import EventReader

# Nothing else shows that an event is Postmark's.
_SHORTEST_SECRET = 16


class PostmarkService(WebhookSettings):
    service_name = "postmark"

    # No default, because over SMTP a token may belong to a stream of its own.
    message_stream: str | None = None

    def open_event_reader(self) -> "EventReader | None":
        from .events import PostmarkEvents

        return PostmarkEvents(self.webhook_secrets) if self.has_events else None

    def smtp_headers(self, message: "Message") -> dict[str, str]:
        from .metadata import metadata_headers

        stream = {"X-PM-Message-Stream": self.message_stream} if self.message_stream else {}
        return stream | metadata_headers(message)

    @field_validator("message_stream")
    @classmethod
    def _check_stream(cls, given: str | None) -> str | None:
        stream = (given or "").strip()
        if not re.fullmatch(r"[A-Za-z0-9_-]{0,100}", stream):
            raise ValueError("must be the stream's ID, such as outbound, and not its name")
        return stream or None

    @field_validator("webhook_secret")
    @classmethod
    def _check_secrets(cls, given: Secrets) -> Secrets:
        if any(len(secret) < _SHORTEST_SECRET for secret in each_secret(given)):
            raise ValueError(
                f"must be the webhook's password: at least {_SHORTEST_SECRET} characters, "
                "with no space or comma"
            )
        return given


class PostmarkSettings(PostmarkService, HttpSettings):
    can_look_up = True
    batches_attachments = True

    kind: str = "postmark"
    api_key: ApiKey
    base_url: str = "https://api.postmarkapp.com"
    batch_size: int = Field(default=100, ge=1, le=500)

    @property
    def most_in_a_batch(self) -> int:
        return self.batch_size

    @property
    def stream(self) -> str:
        return self.message_stream or "outbound"

    def open(self) -> "Provider":
        from .send import PostmarkProvider

        return PostmarkProvider(self)

    def require_sendable(self, message: "Message") -> None:
        from .request import mail_object

        mail_object(message, self.stream)
