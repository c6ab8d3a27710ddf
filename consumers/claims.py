"""A worker's side of the state transitions in Postgres: claim, start, record and sweep."""

import asyncio
import os
import socket
import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson
import psycopg
import structlog

from ..store.database import Database
from ..store.queries import named_queries
from ..store.script import release
from .group_commit import GroupCommit
from .providers.contract import Provider, Result
from .providers.settings import SmtpSettings
from .settings import DeliverySettings
from .witness import Witness, as_json

log = structlog.get_logger()

_CALLS = named_queries(__file__, "calls")
# Few enough that the first are sent while the rest load, and that the answer stays small.
_LOADED_TOGETHER = 16
_BUDGET_POLL_SECONDS = 0.015
# A longer wait for budget would leave the decision to send stale, so the mail is released.
_BUDGET_PATIENCE_SECONDS = 1.0


@dataclass(slots=True)
class Lease:
    """One notification in this worker's hands."""

    id: str
    tenant: str
    token: str
    via: str
    template_id: int | None
    size: int
    heavy_bytes: int
    extra_seconds: float
    # On the monotonic clock, counted from before the database call, so it errs on the early side.
    ends_at: float
    # Both are None until the attempt has started.
    attempt_id: str | None
    provider: str | None
    # None if it was erased, and for large mail until it is loaded.
    email: dict[str, Any] | None = None
    # Both are JSON text. Parsed with the claim, one caller's odd number would fail every mail.
    access: str | None = None
    data: str | None = None
    # Suppressed addresses, which the start says to leave out.
    withheld: Sequence[str] = ()
    on_recorded: list[Callable[[], None]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Unsent:
    """Why the worker made no request. The outcomes are those of `result` in record.sql."""

    outcome: str
    reason: str
    note: str | None = None
    size: int | None = None


@dataclass(frozen=True, slots=True)
class Claim:
    leases: list[Lease]
    again: set[str]
    missing: set[str]
    recovered: bool
    next_turn: float | None


@dataclass(frozen=True, slots=True)
class Swept:
    more: bool
    overdue: bool
    scan_seconds: float
    next_turn: float | None


class Claims:
    def __init__(
        self, database: Database, settings: DeliverySettings, providers: Mapping[str, Provider]
    ) -> None:
        self._database = database
        self._lease_seconds = settings.lease_seconds
        self._description = describe_worker(settings, providers)
        # Mail that queued for a connection after its start would be in doubt if this worker died.
        self._free_connections = {
            name: provider.connections
            for name, provider in settings.providers.items()
            if isinstance(provider, SmtpSettings)
        }
        self._witness = Witness(database, self._worker)
        self._loads = GroupCommit(self._load_all, most=_LOADED_TOGETHER)
        self._starts = GroupCommit(self._start_all)
        self._results = GroupCommit(self._record_all)

    def has_few_connections(self, provider: str | None) -> bool:
        return provider in self._free_connections

    async def claim(
        self, offered: Collection[str], *, recover: bool, slots: int, free_bytes: int
    ) -> Claim | None:
        """None if the database failed. By then it is back, and nothing is held."""
        token = str(uuid.uuid4())
        asked_at = time.monotonic()
        parameters = {
            "token": token,
            "offered": "{" + ",".join(offered) + "}",
            "recover": recover,
            "slots": slots,
            "bytes": free_bytes,
        }
        self._witness.take_up(token, 1)
        try:
            claim, rows = await self._witness.call(self._database.call, "claim", **parameters)
            self._witness.take_up(token, len(claim["handouts"]))
        except psycopg.Error:
            await self._database.insist(_CALLS["release"], {"token": token})
            return None
        finally:
            self._witness.put_down([token])

        leases: dict[str, Lease] = {}
        for handout in claim["handouts"]:
            ends_at = asked_at + self._lease_seconds + handout["extra_seconds"]
            self._count_connection(handout["provider"], -1)
            leases[handout["id"]] = Lease(**handout, token=token, ends_at=ends_at)
        for row in rows:
            _fill(leases[row[0]], row)
        again, missing = set(claim["again"]), set(claim["missing"])
        return Claim([*leases.values()], again, missing, claim["recovered"], claim["next_turn"])

    async def load(self, lease: Lease) -> None:
        """Fetch the content of large mail, which its claim leaves out."""
        await self._loads.submit(lease)

    async def start(self, lease: Lease, findings: Mapping[str, Any]) -> Unsent | None:
        """Start the attempt for prepared mail, or say why it did not start."""
        prepared = (lease.id, {"token": lease.token, "via": lease.via, **findings})
        give_up_at = time.monotonic() + _BUDGET_PATIENCE_SECONDS
        while (asked_at := time.monotonic()) < give_up_at:
            try:
                started, waiting = await self._starts.submit(prepared)
            except psycopg.Error:
                return Unsent("released", "database_interrupted")
            if handout := started.get((lease.id, lease.token)):
                lease.attempt_id, lease.provider = handout["attempt_id"], handout["provider"]
                self._count_connection(lease.provider, -1)
                lease.withheld = handout["withheld"]
                lease.ends_at = asked_at + self._lease_seconds + lease.extra_seconds
                return None
            if lease.id not in waiting:
                return Unsent("released", "lease_lost")
            await asyncio.sleep(_BUDGET_POLL_SECONDS)
        return Unsent("released", "waiting_for_budget")

    def record(self, lease: Lease, result: Result | Unsent) -> asyncio.Future[None]:
        """Resolves once the result is stored, however long the database is away."""
        self._count_connection(lease.provider, 1)
        row: dict[str, Any] = {
            "id": lease.id,
            "token": lease.token,
            "attempt_id": lease.attempt_id,
            "outcome": result.outcome,
            "reason": result.reason,
            "needs_decision": False,
        }
        if result.note is not None:
            row["note"] = _storable(result.note)
        if isinstance(result, Result):
            # Only a result that names its provider can pause it.
            row["provider"] = None if result.recipient_only else lease.provider
            if result.refused:
                row["refused"] = result.refused
            if result.provider_message_id is not None:
                row["provider_message_id"] = _storable(result.provider_message_id)
            else:
                row["retry_after_seconds"] = result.retry_after_seconds
                row["domain_only"] = result.domain_only
                row["needs_decision"] = result.needs_decision
        else:
            row["size"] = result.size
        return self._results.submit(row)

    async def template_sources(self, template_id: int) -> dict[str, str | None]:
        return await self._database.call(_CALLS["template"], {"id": template_id})

    async def sweep(self) -> Swept:
        swept = await self._witness.call(self._database.insist, "sweep")
        self._witness.see(swept.pop("sighting"))
        return Swept(**swept)

    async def set_aside(
        self, topic: str, partition: int, offset: int, digest: str, problem: str
    ) -> None:
        """Dead-letter a record that names no notification."""
        coordinates = {"topic": topic, "partition": partition, "offset": offset}
        await self._database.insist(
            _CALLS["set_aside"], {**coordinates, "digest": digest, "problem": problem}
        )

    def abandon(self) -> None:
        self._loads.abandon()
        self._starts.abandon()
        self._results.abandon()

    def _worker(self) -> dict[str, Any]:
        free = {name: max(count, 0) for name, count in self._free_connections.items()}
        return self._description | {"free_connections": free}

    def _count_connection(self, provider: str | None, change: int) -> None:
        if provider in self._free_connections:
            self._free_connections[provider] += change

    async def _load_all(self, leases: list[Lease]) -> None:
        rows = await self._database.rows(_CALLS["load"], {"ids": [lease.id for lease in leases]})
        by_id = {row[0]: row for row in rows}
        for lease in leases:
            if row := by_id.get(lease.id):
                _fill(lease, row)

    async def _start_all(
        self, prepared: list[tuple[str, dict[str, Any]]]
    ) -> tuple[dict[tuple[str, str], dict[str, Any]], set[str]]:
        by_id = dict(prepared)
        answer = await self._witness.call(self._database.call, "start", prepared=as_json(by_id))
        # By token too: this worker may still be preparing the same mail under a lease that ran out.
        started = {}
        for handout in answer["started"]:
            handout["withheld"] = answer["withheld"].get(handout["id"], ())
            started[handout["id"], by_id[handout["id"]]["token"]] = handout
        return started, set(answer["waiting"])

    async def _record_all(self, rows: list[dict[str, Any]]) -> None:
        for news in await self._witness.record(rows):
            write = log.error if news["event"] == "provider.paused" else log.info
            write(**news)


def describe_worker(
    settings: DeliverySettings, providers: Mapping[str, Provider]
) -> dict[str, Any]:
    return {
        "name": f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:4]}",
        "release": release(),
        "lease_seconds": settings.lease_seconds,
        "recovery_seconds": settings.recovery_seconds,
        "providers": [
            {
                "name": name,
                "fingerprint": provider.fingerprint,
                "rate": settings.providers[name].requests_per_second,
                "key_window_seconds": provider.key_window_seconds,
                "is_default": name == settings.default_provider,
            }
            for name, provider in providers.items()
        ],
    }


def _fill(lease: Lease, content: Sequence[Any]) -> None:
    _, envelope, text, html, lease.data, lease.access = content
    email = lease.email = orjson.loads(envelope)
    email["text"], email["html"] = text, html


def _storable(text: str) -> str:
    """A provider's text that Postgres refused would hold up every result in its group."""
    return text[:2000].replace("\0", "").encode(errors="replace").decode()
