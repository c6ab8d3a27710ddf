"""The pooled database of long-running processes."""

import asyncio
import logging

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict
from pydantic import SecretStr
from structlog.testing import capture_logs

from sendonce.sandbox.stack.processes import wait_until
from sendonce.store.database import Database
from sendonce.store.pool import MAX_CONNECTIONS

PID = "SELECT pg_backend_pid()"
AT_THE_GATE = "SELECT pg_backend_pid() FROM pg_advisory_xact_lock_shared(1)"


class Scene:
    """A login of its own, which the test can lock out."""

    def __init__(self, db, url):
        self.db, self.url, self.login = db, url, conninfo_to_dict(url)["user"]

    def play(self, scenario):
        async def run():
            database = Database(SecretStr(self.url))
            try:
                await asyncio.wait_for(scenario(database), 60)
            finally:
                await database.close()

        asyncio.run(run())

    def sessions(self, condition="true"):
        query = f"SELECT pid FROM pg_stat_activity WHERE usename = %s AND {condition}"
        return {row["pid"] for row in self.db.execute(query, [self.login])}

    def cut(self):
        for pid in self.sessions():
            self.db.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])

    def set_password(self, password):
        self.db.execute(f"ALTER ROLE {self.login} PASSWORD '{password}'")

    async def hold(self, database, count):
        """Start calls that wait in the server until `release`."""
        self.db.execute("SELECT pg_advisory_lock(1)")
        calls = [asyncio.create_task(database.call(AT_THE_GATE)) for _ in range(count)]
        await asyncio.to_thread(
            wait_until,
            lambda: len(self.sessions("wait_event = 'advisory'")) == min(count, MAX_CONNECTIONS),
            "the calls to wait",
        )
        return calls

    def release(self):
        self.db.execute("SELECT pg_advisory_unlock(1)")

    async def fill(self, database):
        calls = await self.hold(database, 2 * MAX_CONNECTIONS)
        self.release()
        return set(await asyncio.gather(*calls))


@pytest.fixture
def scene(db, make_login):
    return Scene(db, make_login(db, password="marker"))


def test_calls_share_a_few_connections(scene):
    async def scenario(database):
        assert await scene.fill(database) == await scene.fill(database) == scene.sessions()
        assert len(scene.sessions()) == MAX_CONNECTIONS

    scene.play(scenario)
    wait_until(lambda: not scene.sessions(), "the connections to close")


def test_a_call_is_one_statement(scene):
    number = """SELECT split_part(virtualxid, '/', 2)::integer FROM pg_locks
                WHERE pid = pg_backend_pid() AND virtualxid IS NOT NULL"""

    async def scenario(database):
        assert await database.call(number) + 1 == await database.call(number)

    scene.play(scenario)


def test_every_call_fails_while_the_login_does_and_none_after(scene, caplog):
    caplog.set_level(logging.WARNING)

    async def scenario(database):
        await scene.fill(database)
        scene.set_password("another")
        scene.cut()
        with pytest.raises(psycopg.OperationalError):
            await database.call(PID)
        insisting = asyncio.create_task(database.insist(PID))
        for _ in range(3):
            calls = [database.call(PID) for _ in range(2 * MAX_CONNECTIONS)]
            for error in await asyncio.gather(*calls, return_exceptions=True):
                assert "password authentication failed" in str(error)
        scene.set_password("marker")
        await insisting
        assert len(await scene.fill(database)) == MAX_CONNECTIONS

    with capture_logs() as logs:
        scene.play(scenario)
    assert [line["event"] for line in logs] == ["database.unavailable", "database.available"]
    assert caplog.records == []


def test_a_failure_to_connect_is_logged_by_its_kind(scene):
    async def scenario(database):
        with pytest.raises(psycopg.OperationalError):
            await database.call(PID)

    scene.set_password("another")
    with capture_logs() as logs:
        scene.play(scenario)
    assert logs == [
        {"event": "database.unavailable", "error": "OperationalError", "log_level": "error"}
    ]


def test_a_restart_costs_one_call_however_many_connections_were_idle(scene):
    async def scenario(database):
        await scene.fill(database)
        scene.cut()
        with pytest.raises(psycopg.OperationalError):
            await database.call(PID)
        await scene.fill(database)

    scene.play(scenario)


def test_cancelled_calls_leave_no_busy_connection_and_lose_no_place(scene):
    async def scenario(database):
        calls = await scene.hold(database, 2 * MAX_CONNECTIONS)
        busy = scene.sessions()
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        assert all(call.cancelled() for call in calls)
        assert not scene.sessions("wait_event = 'advisory'")
        scene.release()
        assert len(await scene.fill(database) - busy) == MAX_CONNECTIONS

    scene.play(scenario)


def test_a_drain_replaces_idle_and_busy_connections(scene):
    async def scenario(database):
        await database.drain()
        before = await scene.fill(database)
        [busy] = await scene.hold(database, 1)
        await database.drain()
        scene.release()
        assert await busy in before
        assert not await scene.fill(database) & before

    scene.play(scenario)


def test_a_connection_that_cannot_write_is_not_kept(scene):
    async def scenario(database):
        await database.call("SET default_transaction_read_only = on")
        await database.insist("CREATE TEMPORARY TABLE written ()")

    scene.play(scenario)


def test_a_statement_that_cannot_pass_is_no_outage_and_hides_none(scene):
    async def scenario(database):
        with pytest.raises(psycopg.DataError):
            await database.insist("SELECT 'marker'::integer")
        await database.call(PID)
        scene.cut()
        await database.insist(PID)

    with capture_logs() as logs:
        scene.play(scenario)
    assert [(line["event"], line.get("error")) for line in logs] == [
        ("database.statement_failed", "InvalidTextRepresentation (22P02)"),
        ("database.unavailable", "AdminShutdown (57P01)"),
        ("database.available", None),
    ]


def test_nobody_insists_on_a_closed_database(scene):
    async def scenario(database):
        await database.call(PID)
        await database.close()
        with pytest.raises(psycopg.OperationalError):
            await database.insist(PID)

    scene.play(scenario)
