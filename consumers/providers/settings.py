"""What every `[providers.NAME]` table has, and what the rest of sendonce may ask of it.

Commands read settings at every start, so each kind imports its adapter only in `open`.
"""

import re
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from ...outbox.plaintext import refuse_plain_http
from ...store.tls import tls_context

if TYPE_CHECKING:
    from ..mail.message import Message
    from .contract import Provider
    from .events import EventQueue, EventReader


def _stripped_key(api_key: SecretStr) -> SecretStr:
    # A secret read from a file usually ends in a line break.
    key = api_key.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]+", key):
        raise ValueError("must be the provider's key: ASCII, with no space inside")
    return SecretStr(key)


ApiKey = Annotated[SecretStr, AfterValidator(_stripped_key)]
# Several while you rotate: a list, or one text with spaces or commas between them.
Secrets = SecretStr | list[SecretStr] | None


def each_secret(given: Secrets) -> list[str]:
    texts = [given] if isinstance(given, SecretStr) else given or []
    return [word for text in texts for word in text.get_secret_value().replace(",", " ").split()]


def checked_url(url: str, exposed: str, info: ValidationInfo) -> str:
    """In one spelling, because a URL can be part of a fingerprint."""
    advice = "must be a URL such as https://api.example.com, with no login, query or fragment"
    try:
        parsed = HttpUrl(url.strip())
    except ValueError:
        raise ValueError(advice) from None
    if parsed.username or parsed.password or (parsed.query, parsed.fragment) != (None, None):
        raise ValueError(advice)
    if not info.data.get("allow_plaintext"):
        refuse_plain_http(str(parsed), exposed)
    return str(parsed).rstrip("/")


class ServiceSettings(BaseModel):
    """What a mail service needs whether its mail comes by its own API or over SMTP."""

    # An error about a mistyped key must not print the secret beside it.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)

    # Whose events these are. Tables of one service may share a webhook.
    service_name: ClassVar[str | None] = None

    allow_plaintext: bool = False  # Before any URL, whose check reads it.
    tls_ca_file: Path | None = None

    @property
    def has_events(self) -> bool:
        return False

    def open_event_reader(self) -> "EventReader | None":
        return None

    def open_event_queue(self) -> "EventQueue | None":
        return None

    def smtp_headers(self, message: "Message") -> dict[str, str]:
        """The headers that give this service our ID, the tags and the operator's settings."""
        return {}

    @field_validator("tls_ca_file")
    @classmethod
    def _check_roots(cls, path: Path | None) -> Path | None:
        if path is not None:
            path = Path(str(path).strip()).expanduser()
            try:
                tls_context(path)
            except OSError:
                raise ValueError("must be a readable file of PEM certificates") from None
        return path


class WebhookSettings(ServiceSettings):
    """For a service whose events are verified with `webhook_secret`."""

    webhook_secret: Secrets = None

    @property
    def webhook_secrets(self) -> list[str]:
        return each_secret(self.webhook_secret)

    @property
    def has_events(self) -> bool:
        return bool(self.webhook_secrets)


class ProviderSettings(ServiceSettings):
    can_look_up: ClassVar[bool] = False
    # Whether each recipient of a mail counts as one against `requests_per_second`.
    rate_counts_recipients: ClassVar[bool] = False
    batches_attachments: ClassVar[bool] = False

    kind: str
    requests_per_second: float = Field(default=10, gt=0)
    timeout_seconds: float = Field(default=8, gt=0)
    # How long proof is sought for mail in doubt that cannot be repeated, before a person is asked.
    proof_seconds: float = Field(default=3600, ge=0, le=7 * 86_400)

    @property
    def most_connections(self) -> int | None:
        """None where a worker may open as many as it needs."""
        return None

    @property
    def most_in_a_batch(self) -> int:
        return 1

    @abstractmethod
    def open(self) -> "Provider":
        """Call this inside the running event loop, and close the provider when done."""

    def require_sendable(self, message: "Message") -> None:
        """Raise Unsendable for mail that the adapter would refuse without a request."""


class HttpSettings(ProviderSettings):
    base_url: str

    @field_validator("base_url")
    @classmethod
    def _check_base_url(cls, base_url: str, info: ValidationInfo) -> str:
        return checked_url(base_url, "the credential and the mail", info)
