"""The settings of one `[providers.NAME]` table."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from ...outbox.access import signing_key
from ...outbox.plaintext import is_loopback, refuse_plain_http
from ...store.tls import tls_context
from .smtp.url import SmtpUrl, parse_smtp_url


class _CommonSettings(BaseModel):
    # An error about a mistyped key must not print the secret beside it.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)

    requests_per_second: float = Field(default=10, gt=0)


class ResendSettings(_CommonSettings):
    kind: Literal["resend"] = "resend"
    api_key: SecretStr
    allow_plaintext: bool = False  # Before base_url, whose check reads it.
    base_url: str = "https://api.resend.com"
    timeout_seconds: float = Field(default=8, gt=0)
    # Several while you rotate: a list, or one text with spaces or commas between them.
    webhook_secret: SecretStr | list[SecretStr] | None = None

    @property
    def webhook_keys(self) -> list[bytes]:
        return _signing_keys(self.webhook_secret)

    @field_validator("webhook_secret")
    @classmethod
    def _check_secrets(
        cls, given: SecretStr | list[SecretStr] | None
    ) -> SecretStr | list[SecretStr] | None:
        try:
            _signing_keys(given)
        except ValueError:
            raise ValueError("must be the webhook's signing secret (whsec_...), whole") from None
        return given

    @field_validator("api_key")
    @classmethod
    def _strip_key(cls, api_key: SecretStr) -> SecretStr:
        # A secret read from a file usually ends in a line break.
        key = api_key.get_secret_value().strip()
        if not re.fullmatch(r"[!-~]+", key):
            raise ValueError("must be a Resend API key (re_...): ASCII, with no space inside")
        return SecretStr(key)

    @field_validator("base_url")
    @classmethod
    def _normalise_url(cls, base_url: str, info: ValidationInfo) -> str:
        # One spelling, because the URL is part of the provider's fingerprint.
        advice = "must be a URL such as https://api.resend.com, with no login, query or fragment"
        try:
            url = HttpUrl(base_url.strip())
        except ValueError:
            raise ValueError(advice) from None
        if url.username or url.password or url.query is not None or url.fragment is not None:
            raise ValueError(advice)
        if not info.data.get("allow_plaintext"):
            refuse_plain_http(str(url), "the API key and the mail")
        return str(url).rstrip("/")


def _signing_keys(given: SecretStr | list[SecretStr] | None) -> list[bytes]:
    texts = [given] if isinstance(given, SecretStr) else given or []
    words = (text.get_secret_value().replace(",", " ").split() for text in texts)
    return [signing_key(secret) for secrets in words for secret in secrets]


class SmtpSettings(_CommonSettings):
    kind: Literal["smtp"] = "smtp"
    url: SecretStr
    tls_ca_file: Path | None = None
    starttls: bool | None = None
    connections: int = Field(default=10, ge=1, le=1000)
    # Longer than Resend's, because a reply that comes too late leaves the mail to a person.
    timeout_seconds: float = Field(default=25, gt=0)

    @property
    def webhook_keys(self) -> list[bytes]:
        return []

    @property
    def server(self) -> SmtpUrl:
        return parse_smtp_url(self.url.get_secret_value())

    @property
    def requires_starttls(self) -> bool:
        server = self.server
        if server.implicit_tls:
            return False
        if self.starttls is not None:
            return self.starttls
        return bool(server.user or self.tls_ca_file) or not is_loopback(server.host)

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        parse_smtp_url(url.get_secret_value())
        return url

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

    @field_validator("starttls")
    @classmethod
    def _protect_the_login(cls, starttls: bool | None, info: ValidationInfo) -> bool | None:
        if starttls is False and "url" in info.data:
            server = parse_smtp_url(info.data["url"].get_secret_value())
            if server.user and not server.implicit_tls:
                raise ValueError("cannot be false with a login in url: it would go in the clear")
        return starttls


_KINDS = {"resend": ResendSettings, "smtp": SmtpSettings}


def _of_its_kind(table: Any) -> Any:
    """A discriminated union would put the kind into the name of every faulty key."""
    if isinstance(table, _CommonSettings):
        return table
    if not isinstance(table, dict):
        raise ValueError("must be a table, such as [providers.main]")
    if "url" in table and "kind" not in table:
        raise ValueError('url needs kind = "smtp". Resend\'s address is base_url')
    kind = str(table.get("kind", "resend")).strip().lower()
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(_KINDS)}")
    return _KINDS[kind].model_validate({**table, "kind": kind})


ProviderSettings: TypeAlias = Annotated[
    ResendSettings | SmtpSettings, BeforeValidator(_of_its_kind)
]
