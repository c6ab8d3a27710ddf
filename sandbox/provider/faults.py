"""Faults on demand. A request meets the oldest one that matches it."""

import random
import time
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from . import replies
from .mail import Mail


class Fault(StrEnum):
    # These three accept the mail and then spoil the reply.
    ACCEPT_THEN_DROP = "accept_then_drop"
    ACCEPT_THEN_HANG = "accept_then_hang"
    NO_ID = "no_id"
    # These two accept the first half of a batch. No other accepts any mail.
    PARTIAL_THEN_500 = "partial_then_500"
    PARTIAL_THEN_QUOTA = "partial_then_quota"

    HANG = "hang"
    HTML_503 = "html_503"
    EMPTY_502 = "empty_502"
    SERVER_ERROR = "server_error"
    CONCURRENT_409 = "concurrent_409"
    CONFLICT_409 = "conflict_409"
    RATE_LIMIT = "rate_limit"
    DAILY_QUOTA = "daily_quota"
    MONTHLY_QUOTA = "monthly_quota"
    BAD_KEY = "bad_key"
    UNVERIFIED_DOMAIN = "unverified_domain"
    INVALID = "invalid"


EDGE_REFUSALS = {Fault.HTML_503: replies.HTML_503, Fault.EMPTY_502: replies.EMPTY_502}
MIDWAY_FAULTS = (Fault.PARTIAL_THEN_500, Fault.PARTIAL_THEN_QUOTA)
# Every service has these. The others are in its `refusals`.
COMMON_FAULTS = (
    Fault.ACCEPT_THEN_DROP,
    Fault.ACCEPT_THEN_HANG,
    Fault.NO_ID,
    Fault.HANG,
    *EDGE_REFUSALS,
)


class Injection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    fault: Fault
    times: int | None = Field(default=1, ge=1)  # None: until cleared.
    recipient: str | None = None
    sender_domain: str | None = None
    key: str | None = None
    probability: float = Field(default=1, ge=0, le=1)
    seed: int = 0
    retry_after: str | None = Field(default=None, pattern=r"^[ -~]*$")  # Sent as it stands.
    name: str | None = None  # Under which its strikes are reported.

    def matches(self, mail: Mail, key: str | None) -> bool:
        if self.recipient and self.recipient.lower() not in map(str.lower, mail.recipients):
            return False
        if self.sender_domain and self.sender_domain.lower() != mail.sender_domain:
            return False
        return self.key is None or self.key in (key, mail.notification_id)

    def picks_members(self, mails: list[Mail]) -> bool:
        """Whether it is about certain mails, and not about their request."""
        is_named = self.key is not None and any(self.key == one.notification_id for one in mails)
        return bool(self.recipient or self.sender_domain or is_named)


class Injections:
    def __init__(self) -> None:
        self.struck_at: dict[str, float] = {}  # When each that has a name last met a request.
        self._waiting: list[tuple[Injection, random.Random]] = []

    def add(self, injection: Injection) -> None:
        self._waiting.append((injection, random.Random(injection.seed)))

    def clear(self) -> None:
        self._waiting.clear()

    def take(self, mails: list[Mail], key: str | None) -> Injection | None:
        for position, (injection, dice) in enumerate(self._waiting):
            is_met = any(injection.matches(mail, key) for mail in mails)
            if is_met and dice.random() < injection.probability:
                if injection.name:
                    self.struck_at[injection.name] = time.time()
                if injection.times is not None:
                    injection.times -= 1
                    if injection.times == 0:
                        del self._waiting[position]
                return injection
        return None
