"""Puts batches in doubt on purpose, so that a member can be withdrawn or refused meanwhile."""

import itertools
import time
from datetime import UTC, datetime, timedelta

import psycopg

from sendonce.outbox import Email, Notification, cancel
from sendonce.sandbox.provider.faults import Fault

from .load import Load
from .queries import QUERIES
from .stage import Stage
from .tenants import DOUBTFUL, SLOW_POLICY

_MEMBERS = 6
# What becomes of the odd member, and the faults that its requests meet.
_STORIES = [
    ("invalid", [Fault.SERVER_ERROR, Fault.INVALID]),
    ("cancelled", [Fault.SERVER_ERROR]),
    ("erased", [Fault.ACCEPT_THEN_DROP]),
    ("invalid", [Fault.EMPTY_502, Fault.INVALID]),
    ("cancelled", [Fault.ACCEPT_THEN_DROP]),
    ("erased", [Fault.SERVER_ERROR]),
]


class DoubtfulBatches:
    def __init__(self, stage: Stage, load: Load) -> None:
        self._stage = stage
        self._load = load
        self._stories = enumerate(itertools.cycle(_STORIES))
        self._began = self._next_at = time.monotonic()
        self._to_withdraw: dict[str, tuple[str, str]] = {}

    def step(self) -> None:
        if self._stage.upgraded_at is None:
            return  # The first release has no batches.
        is_due = time.monotonic() > self._next_at
        if not (is_due or self._to_withdraw):
            return
        with self._stage.connect() as connection:
            rows = connection.execute(QUERIES["in_doubt_or_closed"], [[*self._to_withdraw]])
            for mail, is_in_doubt in rows.fetchall():
                if is_in_doubt:
                    self._withdraw(connection, mail)
                del self._to_withdraw[mail]
            if is_due:
                self._begin_story(connection)
                self._next_at = time.monotonic() + self._seconds_between()

    def _seconds_between(self) -> float:
        """They thin out, or the searches that they leave would use up a long campaign's CPU."""
        return min(10, 1.5 + (time.monotonic() - self._began) / 60)

    def _begin_story(self, connection: psycopg.Connection) -> None:
        number, (fate, faults) = next(self._stories)
        # Scheduled mail leaves its queue together, whichever workers the stream brought it to.
        send_at = datetime.now(UTC) + timedelta(seconds=1.5)
        batch = [_member(f"doubt-{number}-{seat}", number, send_at) for seat in range(_MEMBERS)]
        odd = self._load.transact(connection, batch)[0]
        for fault in faults:
            self._stage.providers.resend.inject(fault, key=odd)
        if fate != "invalid":
            self._to_withdraw[odd] = fate, batch[0].key

    def _withdraw(self, connection: psycopg.Connection, mail: str) -> None:
        fate, key = self._to_withdraw[mail]
        with connection.transaction():
            if fate == "cancelled":
                cancel(connection, key=key, tenant=DOUBTFUL)
            else:
                connection.execute(QUERIES["erase"], [[mail]])
            connection.execute(QUERIES["add_order_changes"], [[mail]])
        self._load.cancelled_at[mail] = time.time()


def _member(key: str, story: int, send_at: datetime) -> Notification:
    # A domain of its own keeps other mail out of the batch.
    email = Email(
        sender=f"news@{story}.shop.example",
        to=[f"{key}@mail.example"],
        subject="Our new terms",
        text="Please read them.",
    )
    return Notification(key=key, tenant=DOUBTFUL, email=email, policy=SLOW_POLICY, send_at=send_at)
