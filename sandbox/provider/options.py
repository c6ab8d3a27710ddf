"""What can be changed while the stand-in runs."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Kind = Literal["resend", "ses", "postmark", "sendgrid", "mailgun"]

DEFAULT_API_KEYS: dict[Kind, str] = {
    "resend": "re_sandbox",
    "ses": "AKIDSANDBOX000000000",  # An access key ID.
    "postmark": "00000000-0000-4000-8000-000000000000",
    "sendgrid": "SG.sandbox.sandbox",
    "mailgun": "key-sandbox",
}
SES_SECRET_ACCESS_KEY = "sandbox-secret-access-key"
SES_REGION = "us-east-1"
SES_CONFIGURATION_SET = "sendonce"
POSTMARK_STREAM = "outbound"
MAILGUN_DOMAIN = "shop.example"
DEFAULT_WEBHOOK_SECRET = "whsec_sandboxsandboxsandboxsandbox0000"

Fate = Literal[
    "delivered", "delayed", "bounced", "soft_bounced", "complained", "failed", "suppressed"
]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    kind: Kind = "resend"
    latency: float = Field(default=0, ge=0)  # Seconds between a request's arrival and its reply.
    latencies: dict[str, Annotated[float, Field(ge=0)]] = {}  # By recipient, in place of that.
    outage: bool = False  # Every request to the API gets a 503, lookups too.
    rate: float | None = Field(default=None, gt=0)  # Requests (SES: recipients) in any second.
    api_keys: list[str] = [DEFAULT_API_KEYS["resend"]]
    send_only: bool = False  # The keys may send, and look nothing up.
    lookup_delay: float = Field(default=0, ge=0)  # Seconds before a lookup can find a mail.
    configuration_sets: list[str] = [SES_CONFIGURATION_SET]  # Those that SES knows.
    message_streams: list[str] = [POSTMARK_STREAM, "broadcast"]  # Those that Postmark knows.
    domains: list[str] = [MAILGUN_DOMAIN]  # Those that Mailgun knows.
    # Resend documents neither of the next two, so a sender must be safe either way.
    store_errors: bool = False  # A 422 or 500 is kept under its idempotency key, and replayed.
    key_scope: Literal["team", "api_key"] = "team"
    ignore_permissive: bool = False  # Resend refuses a whole batch for one invalid member.
    reverse_batch_results: bool = False  # Postmark lists the last member's result first.
    # Resend refuses example.com and test.com, which are what people type into a sandbox.
    refuse_example_domains: bool = False
    max_body_bytes: int = Field(default=64_000_000, ge=0)  # Total of the full bodies kept.
    webhook_url: str | None = Field(default=None, pattern="^https?://")  # None sends no events.
    webhook_secret: str = DEFAULT_WEBHOOK_SECRET
    webhook_senders: list[str] = []  # If any are named, only mail from these has events.
    webhook_delay: float = Field(default=0, ge=0)  # Seconds.
    hold_webhooks: bool = False  # Keep events until they are released.
    event_queue: bool = False  # SES's events go to its SQS queue, not to `webhook_url`.
    signature_version: Literal[1, 2] = 1  # SNS signs with SHA-1 unless a topic asks for SHA-256.
    fates: dict[str, Fate] = {}  # By recipient.

    @field_validator("fates")
    @classmethod
    def _ignore_case(cls, fates: dict[str, Fate]) -> dict[str, Fate]:
        return {address.lower(): fate for address, fate in fates.items()}
