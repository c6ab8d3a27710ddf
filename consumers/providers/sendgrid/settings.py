"""The settings of `kind = "sendgrid"`, and of `service = "sendgrid"` over SMTP."""

from typing import TYPE_CHECKING

from pydantic import field_validator

from ..settings import ApiKey, HttpSettings, Secrets, WebhookSettings, each_secret

if TYPE_CHECKING:
    from ...mail.message import Message
    from ..contract import Provider
    from ..events import EventReader


class SendGridService(WebhookSettings):
    service_name = "sendgrid"

    def open_event_reader(self) -> "EventReader | None":
        from .events import SendGridEvents
        from .keys import public_keys

        keys = public_keys(self.webhook_secrets)
        return SendGridEvents(keys) if keys else None

    def smtp_headers(self, message: "Message") -> dict[str, str]:
        from .arguments import smtp_api_header

        return {"X-SMTPAPI": smtp_api_header(message)}

    @field_validator("webhook_secret")
    @classmethod
    def _check_keys(cls, given: Secrets) -> Secrets:
        if words := each_secret(given):
            from .keys import public_keys

            public_keys(words)
        return given


class SendGridSettings(SendGridService, HttpSettings):
    can_look_up = True

    kind: str = "sendgrid"
    api_key: ApiKey
    base_url: str = "https://api.sendgrid.com"

    def open(self) -> "Provider":
        from .send import SendGridProvider

        return SendGridProvider(self)

    def require_sendable(self, message: "Message") -> None:
        from .request import request_body

        request_body(message)

    @field_validator("base_url")
    @classmethod
    def _drop_version(cls, base_url: str) -> str:
        # SendGrid's own pages give the URL with it.
        return base_url.removesuffix("/v3")
