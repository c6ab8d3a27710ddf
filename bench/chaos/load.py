"""The application: it enqueues, rolls back, repeats and changes its mind, and notes it all."""

import heapq
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import psycopg
from pydantic import SecretStr
from pydantic_core import to_json

from sendonce.operations.dead_letters import Selection
from sendonce.operations.decision import Decision
from sendonce.operations.replay import decide
from sendonce.outbox import Notification, cancel, enqueue_many, reschedule
from sendonce.sandbox.checker import Application
from sendonce.sandbox.timing import Schedule
from sendonce.store.connection import connect

from .neighbours import Neighbours
from .orders import Orders
from .plan import Plan
from .queries import QUERIES
from .stage import Stage
from .tenants import BAD_NEIGHBOURS, SLOW_POLICY

_LARGEST_BATCH = 2000
# After the planned mail, this part of its pace goes on, so that late faults have mail to meet.
_TRICKLE = 0.25
_LEAST_TRICKLE = 100
# The application notes a commit at most this long after the database has made it.
_SECONDS_TO_NOTE = 1


class _Change(NamedTuple):
    due_at: float
    mail: str
    notification: Notification


class Load:
    def __init__(self, plan: Plan, stage: Stage) -> None:
        self.committed_at: dict[str, float] = {}
        self.expires_at: dict[str, float] = {}
        self.cancelled_at: dict[str, float] = {}
        self.schedules: dict[str, Schedule] = {}
        self.replayed = 0
        self._plan = plan
        self._stage = stage
        self._dice = plan.dice("load")
        self._orders = Orders(plan, stage.files)
        self._neighbours: Neighbours | None = None
        self._began = time.monotonic()
        self._unanswered: set[str] = set()
        self._unconfirmed: list[Notification] = []
        self._changes: list[_Change] = []
        self._connection: psycopg.Connection | None = None

    def step(self) -> None:
        if self._connection is None or self._connection.closed:
            self._connection = self._stage.connect()
        while self._changes and self._changes[0].due_at < time.time():
            self._change(self._connection, *self._changes[0][1:])
            heapq.heappop(self._changes)
        if self._dice.random() < 0.2:
            self.transact(self._connection, self._orders.new_mail(5, self._is_released), False)
        # A batch whose commit went unanswered is repeated, as a real application would.
        batch = self._unconfirmed = self._unconfirmed or self._new_mail()
        if not batch:
            return
        ids = self.transact(self._connection, batch)
        self._unconfirmed = []
        for mail, notification in zip(ids, batch, strict=True):
            if self._will_change(notification):
                due_at = time.time() + self._dice.random()
                heapq.heappush(self._changes, _Change(due_at, mail, notification))
        if self._dice.random() < 0.2:
            self.transact(self._connection, batch[:5])

    def replay(self) -> None:
        """This accepts no risk of a duplicate, so the checker excuses none."""
        if self._is_released:
            return
        # Older dead letters have had their chance: those that are left are in doubt.
        since = datetime.now(UTC) - timedelta(minutes=1)
        with connect(SecretStr(self._stage.database_url)) as connection:
            for policy in ("default", SLOW_POLICY):
                selection = Selection(policy=policy, since=since)
                tally = decide(connection, "replay", selection, Decision("chaos", "try again"))
                self.replayed += tally.done

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def transact(
        self, connection: psycopg.Connection, batch: list[Notification], commit: bool = True
    ) -> list[str]:
        with connection.transaction(force_rollback=not commit):
            ids = self._enqueue(connection, batch)
        if commit:
            self._confirm(ids)
        return ids

    def application(self, losses: Sequence[tuple[float, float]]) -> Application:
        """Call it at the end. `losses` are the spans whose commits a failover may have lost.

        A commit that Postgres confirmed counts, even if a crash then forgot it. It is void only if
        it lies in such a span and the application's own row of that transaction is gone.
        """
        with self._stage.connect() as connection:
            connection.execute("SET statement_timeout = 0")
            orders = {mail for (mail,) in connection.execute(QUERIES["orders"])}
            changes = {mail for (mail,) in connection.execute(QUERIES["order_changes"])}
        for mail in void_commits(self.cancelled_at, changes, losses):
            del self.cancelled_at[mail]
        moved_at = {mail: one.asked_at for mail, one in self.schedules.items() if one.asked_at}
        for mail in void_commits(moved_at, changes, losses):
            del self.schedules[mail]
        forgotten = void_commits(self.committed_at, orders, losses)
        committed = orders | (self.committed_at.keys() - forgotten)
        return Application(committed, self._unanswered - committed - forgotten, forgotten)

    @property
    def _is_released(self) -> bool:
        """Whether the first release still runs."""
        return self._stage.upgraded_at is None

    def _new_mail(self) -> list[Notification]:
        elapsed, plan = time.monotonic() - self._began, self._plan
        trickle = max(_LEAST_TRICKLE, _TRICKLE * plan.pace) * max(0, elapsed - plan.seconds)
        owed = int(plan.pace * min(elapsed, plan.seconds) + trickle) - len(self.committed_at)
        mail = self._orders.new_mail(min(_LARGEST_BATCH, owed), self._is_released)
        if self._is_released:
            return mail  # One bad mail could stop the first release.
        self._neighbours = self._neighbours or Neighbours(self._stage.files, self._stage.providers)
        return mail + self._neighbours.new_mail()

    def _enqueue(self, connection: psycopg.Connection, batch: list[Notification]) -> list[str]:
        if self._is_released:
            document = to_json(batch, exclude_none=True).decode()
            ids = [one for (one,) in connection.execute(QUERIES["enqueue_as_released"], [document])]
        else:
            ids = [str(receipt.id) for receipt in enqueue_many(connection, batch)]
        connection.execute(QUERIES["add_orders"], [f"{{{','.join(ids)}}}"])
        self._unanswered.update(ids)
        for mail, notification in zip(ids, batch, strict=True):
            if notification.expires_at:
                self.expires_at[mail] = notification.expires_at.timestamp()
            if notification.send_at:
                self.schedules.setdefault(mail, Schedule(0, notification.send_at.timestamp()))
        return ids

    def _confirm(self, ids: list[str]) -> None:
        now = time.time()
        for mail in ids:
            self.committed_at.setdefault(mail, now)
        self._unanswered.difference_update(ids)

    def _will_change(self, mail: Notification) -> bool:
        if mail.tenant in BAD_NEIGHBOURS:
            return False
        if mail.replace_key or mail.access or mail.send_at:
            return self._dice.random() < 0.3
        return self._orders.roll() < 0.003

    def _change(self, connection: psycopg.Connection, mail: str, old: Notification) -> None:
        """Which change it is follows from the mail, so that a repeat makes the same one."""
        if old.access:
            self._stage.access.revoke(mail)
            return
        is_moved = old.send_at and mail[0] < "8" and not (old.replace_key or self._is_released)
        send_at, successors = datetime.now(UTC) + timedelta(seconds=2), []
        with connection.transaction():
            if old.replace_key:
                successor = old.model_copy(update={"key": f"{old.key}:new"})
                successors = self._enqueue(connection, [successor])
            elif is_moved:
                reschedule(connection, key=old.key, tenant=old.tenant, send_at=send_at)
            elif self._is_released:
                connection.execute(QUERIES["cancel_as_released"], [old.key, old.tenant])
            else:
                cancel(connection, key=old.key, tenant=old.tenant)
            connection.execute(QUERIES["add_order_changes"], [[mail]])
        self._confirm(successors)
        if is_moved:
            self.schedules[mail] = Schedule(time.time(), send_at.timestamp())
        else:
            self.cancelled_at[mail] = time.time()


def void_commits(
    committed_at: Mapping[str, float], kept: set[str], losses: Sequence[tuple[float, float]]
) -> set[str]:
    return {
        mail
        for mail in committed_at.keys() - kept
        if any(began <= committed_at[mail] <= ended + _SECONDS_TO_NOTE for began, ended in losses)
    }
