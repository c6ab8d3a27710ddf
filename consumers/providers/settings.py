"""The settings of one `[providers.NAME]` table."""

import re
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr, field_validator

from ...outbox.access import signing_key


class ResendSettings(BaseModel):
    # An error about a mistyped key must not print the secret beside it.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)

    kind: Literal["resend"] = "resend"
    api_key: SecretStr
    base_url: str = "https://api.resend.com"
    requests_per_second: float = Field(default=10, gt=0)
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
    def _normalise_url(cls, base_url: str) -> str:
        # One spelling, because the URL is part of the provider's fingerprint.
        advice = "must be a URL such as https://api.resend.com, with no login, query or fragment"
        try:
            url = HttpUrl(base_url.strip())
        except ValueError:
            raise ValueError(advice) from None
        if url.username or url.password or url.query is not None or url.fragment is not None:
            raise ValueError(advice)
        return str(url).rstrip("/")


def _signing_keys(given: SecretStr | list[SecretStr] | None) -> list[bytes]:
    texts = [given] if isinstance(given, SecretStr) else given or []
    words = (text.get_secret_value().replace(",", " ").split() for text in texts)
    return [signing_key(secret) for secrets in words for secret in secrets]


ProviderSettings: TypeAlias = ResendSettings
