"""The settings of `kind = "resend"`."""

from typing import TYPE_CHECKING

from pydantic import Field, field_validator

from ....outbox.signatures import signing_key
from ..settings import ApiKey, HttpSettings, Secrets, WebhookSettings, each_secret

if TYPE_CHECKING:
    from ...mail.message import Message
    from ..contract import Provider
    from ..events import EventReader


class ResendSettings(WebhookSettings, HttpSettings):
    service_name = "resend"
    can_look_up = True

    kind: str = "resend"
    api_key: ApiKey
    base_url: str = "https://api.resend.com"
    batch_size: int = Field(default=100, ge=1, le=100)

    @property
    def most_in_a_batch(self) -> int:
        return self.batch_size

    @property
    def webhook_keys(self) -> list[bytes]:
        return [signing_key(secret) for secret in self.webhook_secrets]

    def open(self) -> "Provider":
        from .send import ResendProvider

        return ResendProvider(self)

    def open_event_reader(self) -> "EventReader | None":
        from .events import ResendEvents

        return ResendEvents(self.webhook_keys) if self.has_events else None

    def require_sendable(self, message: "Message") -> None:
        from .request import request_body

        request_body(message)

    @field_validator("webhook_secret")
    @classmethod
    def _check_secrets(cls, given: Secrets) -> Secrets:
        try:
            for secret in each_secret(given):
                signing_key(secret)
        except ValueError:
            raise ValueError("must be the webhook's signing secret (whsec_...), whole") from None
        return given
