"""What can be changed while the stand-in runs."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from ...outbox.access import signing_key

DEFAULT_API_KEY = "re_sandbox"
DEFAULT_WEBHOOK_SECRET = "whsec_sandboxsandboxsandboxsandbox0000"

Fate = Literal[
    "delivered", "delayed", "bounced", "soft_bounced", "complained", "failed", "suppressed"
]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    latency: float = Field(default=0, ge=0)  # Seconds between a request's arrival and its reply.
    latencies: dict[str, Annotated[float, Field(ge=0)]] = {}  # By recipient, in place of that.
    outage: bool = False  # Every request to the API gets a 503, lookups too.
    rate: float | None = Field(default=None, gt=0)  # Requests in any sliding second.
    api_keys: list[str] = [DEFAULT_API_KEY]
    send_only: bool = False  # The keys may send, and look nothing up.
    # Resend documents neither of the next two, so a sender must be safe either way.
    store_errors: bool = False  # A 422 or 500 is kept under its idempotency key, and replayed.
    key_scope: Literal["team", "api_key"] = "team"
    # Resend refuses example.com and test.com, which are what people type into a sandbox.
    refuse_example_domains: bool = False
    max_body_bytes: int = Field(default=64_000_000, ge=0)  # Total of the full bodies kept.
    webhook_url: str | None = Field(default=None, pattern="^https?://")  # None sends no events.
    webhook_secret: str = DEFAULT_WEBHOOK_SECRET
    webhook_delay: float = Field(default=0, ge=0)  # Seconds.
    hold_webhooks: bool = False  # Keep events until they are released.
    fates: dict[str, Fate] = {}  # By recipient.

    @field_validator("webhook_secret")
    @classmethod
    def _check_secret(cls, secret: str) -> str:
        signing_key(secret)
        return secret
