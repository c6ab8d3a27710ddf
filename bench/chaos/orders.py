"""The steady load's mail: whose it is, what it holds, and on what terms it goes."""

import itertools
import time
from datetime import UTC, datetime, timedelta
from typing import Any

from sendonce.outbox import Attachment, AttachmentStore, Email, Notification

from .plan import Plan
from .tenants import HOARDER, LIMITED, TEMPLATED, TENANTS, weights

# The parts of the campaign after which all that the hoarder has enqueued falls due.
_WAVES = (0.3, 0.55, 0.8)
# Mail with files or terms costs many times the CPU, so above this pace there is no more of it.
_FULL_VARIETY_PACE = 250


class Orders:
    def __init__(self, plan: Plan, files: AttachmentStore) -> None:
        self._plan = plan
        self._dice = plan.dice("orders")
        self._numbers = itertools.count()
        self._began = time.monotonic()
        now = datetime.now(UTC)
        self._waves = [now + timedelta(seconds=part * plan.seconds) for part in _WAVES]
        self._digests = {
            tenant: files.put(b"terms " * 300, tenant=tenant)
            for tenant in [*weights(plan.pace, released=False), LIMITED]
        }

    def new_mail(self, count: int, released: bool) -> list[Notification]:
        """With `released`, only what the first release can send."""
        dice, shares, now = self._dice, weights(self._plan.pace, released), datetime.now(UTC)
        tenants = dice.choices(list(shares), list(shares.values()), k=max(0, count))
        if (time.monotonic() - self._began) % 10 < 1:
            tenants = [LIMITED if self._joins_burst(tenant) else tenant for tenant in tenants]
        return [self._notification(tenant, now, released) for tenant in tenants]

    def roll(self) -> float:
        """Below 0.01 for one mail in 100, or for fewer at a high pace."""
        return self._dice.random() * max(1, self._plan.pace / _FULL_VARIETY_PACE)

    def _joins_burst(self, tenant: str) -> bool:
        return TENANTS[tenant].provider == "main" and self._dice.random() < 0.33

    def _notification(self, tenant: str, now: datetime, released: bool) -> Notification:
        number = next(self._numbers)
        return Notification(
            key=f"order:{number}",
            tenant=tenant,
            email=self._email(number, tenant, released),
            **self._terms(number, tenant, now, released),
        )

    def _email(self, number: int, tenant: str, released: bool) -> Email:
        # The stand-ins report a bounce for an address that asks for one.
        person = "bounced+" if self._dice.random() < 0.02 else "customer"
        fields: dict[str, Any] = {"subject": "Your receipt", "text": "Thank you."}
        if tenant == TEMPLATED and not released:
            fields = {"template": "receipt", "data": {"number": number}}
        if (chance := self.roll()) < 0.005:
            fields["attachments"] = [Attachment(filename="receipt.txt", content=b"paid " * 100)]
        elif chance < 0.01:
            fields["attachments"] = [Attachment(filename="terms.txt", digest=self._digests[tenant])]
        return Email(sender=TENANTS[tenant].sender, to=[f"{person}{number}@mail.example"], **fields)

    def _terms(self, number: int, tenant: str, now: datetime, released: bool) -> dict[str, Any]:
        if tenant == HOARDER:
            return {"send_at": next((wave for wave in self._waves if wave > now), None)}
        dice, terms = self._dice, {}
        if (chance := self.roll()) < 0.01:
            terms["access"] = {"user": number}
        elif chance < 0.015 and not released:
            terms["replace_key"] = f"address:{number}"
        if self.roll() < 0.02:
            terms["expires_at"] = now + timedelta(seconds=dice.uniform(0.05, 4))
        elif (dice.random() < 0.5) if terms else (self.roll() < 0.015):
            # Due at about the time when it may be changed, so that the two race.
            terms["send_at"] = now + timedelta(seconds=dice.random())
        return terms
