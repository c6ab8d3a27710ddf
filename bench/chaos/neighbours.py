"""Tenants whose mail makes trouble throughout a campaign, and must starve nobody."""

import random
import time
from typing import Any, NamedTuple

from sendonce.outbox import Attachment, AttachmentStore, Email, Notification
from sendonce.outbox.model import MEGABYTE

from .providers import Providers
from .tenants import BRIEF_POLICY, DAWDLER, SENDER

# The fault that a tenant's mail always meets at its provider.
_FAULTS = {"failing": "server_error", "throttled": "rate_limit", "greylisted": "dot_4xx"}


class _Habit(NamedTuple):
    seconds_between: float
    mails: int
    email: dict[str, Any]
    terms: dict[str, Any]


def _address_of(tenant: str) -> str:
    return f"{tenant}@mail.example"


class Neighbours:
    def __init__(self, files: AttachmentStore, providers: Providers) -> None:
        for tenant, fault in _FAULTS.items():
            providers.always_fail(tenant, _address_of(tenant), fault)
        plain, brief = {"subject": "Hello", "text": "Again."}, {"policy": BRIEF_POLICY}
        digest = files.put(random.Random(0).randbytes(2 * MEGABYTE), tenant="bulky")
        large = plain | {"attachments": [Attachment(filename="report.pdf", digest=digest)]}
        # One filter takes minutes over this, so each costs a renderer all the time it allows.
        endless = {"template": "comment", "data": {"comment": "." * 60_000 + "a."}}
        self._habits = {
            "failing": _Habit(20, 8, plain, brief),
            "throttled": _Habit(15, 5, plain, brief),
            "greylisted": _Habit(10, 4, plain, brief),
            "endless": _Habit(120, 1, endless, brief),
            DAWDLER: _Habit(15, 20, plain, {"access": {"user": 0}}),
            "bulky": _Habit(30, 2, large, {}),
        }
        self._due_at = {tenant: time.monotonic() + n for n, tenant in enumerate(self._habits)}
        self._count = 0

    def new_mail(self) -> list[Notification]:
        mail, now = [], time.monotonic()
        for tenant, habit in self._habits.items():
            if now < self._due_at[tenant]:
                continue
            self._due_at[tenant] = now + habit.seconds_between
            for _ in range(habit.mails):
                self._count += 1
                key, to = f"trouble:{self._count}", [f"reader{self._count}@mail.example"]
                # The sender is the others' too, so that nothing is kept apart by its domain alone.
                email = Email(sender=SENDER, to=to, cc=[_address_of(tenant)], **habit.email)
                mail.append(Notification(key=key, tenant=tenant, email=email, **habit.terms))
        return mail
