"""Makes a database that was restored from a backup safe for workers."""

import asyncio
import time
from collections import Counter
from datetime import datetime
from typing import Any

from psycopg.types.json import Jsonb

from ..consumers.claims import describe_worker
from ..consumers.providers.registry import open_provider
from ..consumers.settings import DeliverySettings
from ..store.connection import Connection
from ..store.errors import OperatorError
from ..store.queries import named_queries
from ..store.settings import Names
from ..streams.settings import KafkaSettings
from ..streams.topics import group_size

_QUERIES = named_queries(__file__, "restore")

_BATCH = 1000
_ALIVE_SECONDS = 15
# A worker reports every two seconds.
_WATCH_SECONDS = 4
_POLL_SECONDS = 0.2


def doubt_restored_mail(
    connection: Connection, settings: DeliverySettings, actor: str
) -> Counter[str]:
    """Returns how much mail is left to `retry`, was `closed`, or was in `dead_letters` already."""
    if not settings.providers:
        raise OperatorError(
            "--after-restore needs the workers' [providers] settings, to judge what is safe."
        )
    worker = Jsonb(asyncio.run(_as_a_worker(settings)))
    last_sweep = _watch_for_workers(connection, settings.sweep_seconds)

    counts: Counter[str] = Counter()
    for batch in connection.execute(_QUERIES["batches"], {"size": _BATCH}):
        with connection.transaction():
            parameters = {**batch, "worker": worker, "actor": actor}
            [done] = connection.execute(_QUERIES["doubt"], parameters)
        counts.update(done["counts"])
        _require_no_sweep_since(connection, last_sweep)
    with connection.transaction():
        connection.execute(_QUERIES["finish"], {"counts": Jsonb(counts), "actor": actor})
    return counts


def require_empty_group(settings: KafkaSettings, names: Names) -> None:
    """Workers on the database that this one replaces, or is only a copy of, show in Kafka alone."""
    # A worker that was killed stays a member until its session ends.
    deadline = time.monotonic() + settings.session_timeout_seconds + _WATCH_SECONDS
    while group_size(settings, names):
        if time.monotonic() > deadline:
            raise OperatorError(
                f"Workers are running in the group {names.consumer_group}, so the connector was "
                "left alone. If this database replaces theirs, stop them and run this again."
            )
        time.sleep(_POLL_SECONDS)


async def _as_a_worker(settings: DeliverySettings) -> dict[str, Any]:
    providers = {name: open_provider(one) for name, one in settings.providers.items()}
    for provider in providers.values():
        await provider.close()
    return describe_worker(settings, providers)


def _watch_for_workers(connection: Connection, sweep_seconds: float) -> datetime | None:
    """A fresh backup lists workers that look alive. Only real ones go on reporting."""
    [last] = connection.execute(_QUERIES["last_sweep"])
    if last["at"] and last["seconds_ago"] < _ALIVE_SECONDS + sweep_seconds:
        deadline = time.monotonic() + _WATCH_SECONDS + sweep_seconds
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            _require_no_sweep_since(connection, last["at"])
    return last["at"]


def _require_no_sweep_since(connection: Connection, last_sweep: datetime | None) -> None:
    [last] = connection.execute(_QUERIES["last_sweep"])
    if last["at"] != last_sweep:
        raise OperatorError(
            "Workers are running on this database. Stop them all, then run "
            "`sendonce setup --after-restore` again."
        )
