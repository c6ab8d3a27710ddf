"""Settings of delivery."""

from typing import Annotated, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

from ..outbox.access import signing_key
from .providers.settings import ProviderSettings

# Lower case, because variables such as SENDONCE_PROVIDERS__MAIN__API_KEY cannot keep a case.
ProviderName = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[A-Za-z0-9_-]{1,40}$")]
Seconds = Annotated[float, Field(gt=0, le=86_400)]

_SECONDS_TO_RECORD = 1


class AccessSettings(BaseModel):
    """Where workers ask whether mail with `access` may still be sent."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    url: HttpUrl
    secret: SecretStr
    timeout_seconds: Seconds = 3
    concurrency: Annotated[int, Field(ge=1, le=1000)] = 16

    @field_validator("secret")
    @classmethod
    def _can_sign(cls, secret: SecretStr) -> SecretStr:
        signing_key(secret.get_secret_value())
        return secret


class DeliverySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    providers: dict[ProviderName, ProviderSettings] = {}
    access: AccessSettings | None = None
    recovery_seconds: Seconds = 5
    lease_seconds: Annotated[float, Field(gt=0, le=1800)] = 30
    sweep_seconds: Seconds = 0.1
    concurrency: Annotated[int, Field(ge=1, le=10_000)] = 512

    @model_validator(mode="after")
    def _calls_end_inside_their_lease(self) -> Self:
        for name, provider in self.providers.items():
            if provider.timeout_seconds + _SECONDS_TO_RECORD > self.lease_seconds:
                raise ValueError(
                    f"lease_seconds must exceed providers.{name}.timeout_seconds by at least "
                    f"{_SECONDS_TO_RECORD}, so that a send ends inside its lease"
                )
        if self.access and self.access.timeout_seconds >= self.lease_seconds:
            raise ValueError("lease_seconds must exceed access.timeout_seconds")
        return self
