"""Liveness, with its beat sped up: it fails when a restart would help, and only then."""

import asyncio
import contextlib
import time

import psycopg
import pytest

from sendonce.cli import health as probes
from sendonce.cli.settings import Settings
from sendonce.consumers.worker import Sender


@pytest.fixture
def settings(plain_settings, monkeypatch):
    monkeypatch.setattr(probes, "BEAT_SECONDS", 0.06)
    return Settings(**plain_settings, recovery_seconds=0.01)


@contextlib.asynccontextmanager
async def running(settings):
    database = probes.WatchedDatabase(settings.database_url)
    sender = Sender(database, settings)
    health = probes.Health(sender, database, settings)
    health.watch()
    sending = asyncio.create_task(sender.run())
    try:
        await until(lambda: health.why_not_ready() is None)
        yield health
    finally:
        sending.cancel()
        await asyncio.wait([sending])
        for resource in (health, sender, database):
            await resource.close()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def hang(*_):
    await asyncio.Event().wait()


def test_a_sweep_that_hangs_beside_a_healthy_database_is_wedged(settings):
    async def scenario():
        async with running(settings) as health:
            assert health.why_not_alive() is None
            health.sender.claims.sweep = hang
            await until(lambda: "stuck" in (health.why_not_alive() or ""))
            assert health.why_not_ready() == "not sweeping"

    asyncio.run(scenario())


def test_a_delivery_that_outlives_its_lease_is_wedged(settings, records):
    async def scenario():
        async with running(settings.model_copy(update={"lease_seconds": 0.5})) as health:
            health.sender.claims.record = hang
            records.enqueue(policy="bulk")
            await until(lambda: "stuck" in (health.why_not_alive() or ""))

    asyncio.run(scenario())


def test_a_blocked_event_loop_is_wedged(settings):
    async def scenario():
        async with running(settings) as health:
            time.sleep((probes.PATIENCE_BEATS + 1) * probes.BEAT_SECONDS)  # noqa: ASYNC251
            assert health.why_not_alive() == "the event loop is blocked"

    asyncio.run(scenario())


@pytest.mark.parametrize(
    "trouble",
    [
        "LOCK sendonce.notifications IN ACCESS EXCLUSIVE MODE",
        "ALTER FUNCTION sendonce.sweep RENAME TO gone; COMMIT",
    ],
)
def test_a_database_that_blocks_or_refuses_the_sweep_is_no_reason_to_restart(
    settings, database_url, trouble
):
    async def scenario():
        other = await psycopg.AsyncConnection.connect(database_url)
        async with running(settings) as health, other:
            await other.execute(trouble)
            await until(health.why_not_ready)
            for _ in range(2 * probes.PATIENCE_BEATS):
                await asyncio.sleep(probes.BEAT_SECONDS)
                assert health.why_not_alive() is None

    asyncio.run(scenario())
