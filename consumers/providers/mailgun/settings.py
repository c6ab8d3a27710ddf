"""The settings of `kind = "mailgun"`, and of `service = "mailgun"` over SMTP."""

import re
from typing import TYPE_CHECKING

from pydantic import field_validator

from ..settings import ApiKey, HttpSettings, Secrets, WebhookSettings, each_secret

if TYPE_CHECKING:
    from ...mail.message import Message
    from ..contract import Provider
    from ..events import EventReader

# Mailgun's keys have 32 characters or more. Less is part of a key, and could be guessed.
_SIGNING_KEY = re.compile(r"[!-~]{16,}")


class MailgunService(WebhookSettings):
    service_name = "mailgun"

    def open_event_reader(self) -> "EventReader | None":
        from .events import MailgunEvents

        keys = [secret.encode() for secret in self.webhook_secrets]
        return MailgunEvents(keys) if keys else None

    def smtp_headers(self, message: "Message") -> dict[str, str]:
        from .variables import variable_headers

        return variable_headers(message)

    @field_validator("webhook_secret")
    @classmethod
    def _check_keys(cls, given: Secrets) -> Secrets:
        if not all(map(_SIGNING_KEY.fullmatch, each_secret(given))):
            raise ValueError("must be Mailgun's HTTP webhook signing key, whole")
        return given


class MailgunSettings(MailgunService, HttpSettings):
    can_look_up = True

    kind: str = "mailgun"
    api_key: ApiKey
    domain: str
    base_url: str = "https://api.mailgun.net"

    def open(self) -> "Provider":
        from .send import MailgunProvider

        return MailgunProvider(self)

    def require_sendable(self, message: "Message") -> None:
        from .request import mime_content

        mime_content(message)

    @field_validator("domain")
    @classmethod
    def _check_domain(cls, domain: str) -> str:
        import idna

        try:
            return idna.encode(domain.strip().removesuffix("."), uts46=True).decode()
        except idna.IDNAError:
            raise ValueError("must be your domain at Mailgun, such as mg.shop.example") from None

    @field_validator("base_url")
    @classmethod
    def _drop_version(cls, base_url: str) -> str:
        # Mailgun's dashboard gives the URL with the version and the domain.
        return re.sub(r"(?<!/)/v3(/.*)?$", "", base_url)
