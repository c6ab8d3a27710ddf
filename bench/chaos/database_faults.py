"""Faults under the database: a failover that loses commits, a full disk, a clock that steps."""

import time
from typing import Any

import psycopg
from psycopg import sql

from sendonce.sandbox.stack.postgres import Postgres
from sendonce.sandbox.stack.processes import wait_until
from sendonce.sandbox.timing import ClockStep

from .. import rig
from .plan import LEASE_SECONDS
from .scene import NotSeen, Scene, insist
from .stage import FAULT_QUERIES, NAMES, POSTGRES_LINKS

# Workers wait 20 seconds for one that does not report.
_SECONDS_TO_ACCOUNT = 45
_SECONDS_OF_NOTICE = 2


def failover(scene: Scene) -> None:
    stage, primary = scene.stage, scene.stage.stack.postgres
    replica = stage.new_postgres(replica_of=primary)
    with scene.witnesses:
        try:
            replica.start()
            wait_until(lambda: _are_all_witnesses(scene, primary), "all workers to be seen", 60)
            lost = _lose_commits(scene, primary, replica)
        finally:
            (primary if stage.stack.postgres is replica else replica).close()
        # As the manual says: `setup` makes a new slot, and mail that stays held needs a decision.
        insist(lambda: stage.run("setup"), 120)
        try:
            wait_until(lambda: not _ask(replica, "has_setback"), "an account", _SECONDS_TO_ACCOUNT)
        except TimeoutError:
            insist(lambda: stage.run("setup", "--after-restore"), 120)
    ending = _ask(replica, "last_setback")
    scene.notes.setdefault("failovers", []).append(f"{lost} or more orders lost: {ending}")
    if lost <= 0:
        raise NotSeen("The replica had every order.")


def _are_all_witnesses(scene: Scene, primary: Postgres) -> bool:
    """Or the whole backlog would be put in doubt, and hide the doubt of all other faults."""
    time.sleep(0.5)
    seen = _ask(primary, "recent_workers")
    return seen == len(scene.working_workers()) == len(scene.stage.workers)


def _lose_commits(scene: Scene, primary: Postgres, replica: Postgres) -> int:
    """Returns how many orders were lost, at least."""
    stage, began = scene.stage, _let_lag(replica, primary)
    scene.lasts(1, 2)
    wait_until(lambda: _orders(primary) > _orders(replica), "an order to be lost")
    written = _orders(primary)
    primary.kill()
    scene.losses.append((began, time.time()))
    stage.stack.postgres = replica
    stage.keep_log(primary)
    _ask(replica, "promote")
    lost = written - _orders(replica)
    for link in POSTGRES_LINKS:
        stage.network.change(link, target=replica.port, resets=True)
    return lost


def _let_lag(replica: Postgres, primary: Postgres) -> float:
    """Returns a time before which the replica has every commit. It gets nothing more."""
    for _ in range(2):  # The first round may be a long one.
        began = time.time()
        with psycopg.connect(primary.url) as connection:
            [(written,)] = connection.execute(rig.QUERIES["wal_position"])
        wait_until(
            lambda written=written: _ask(replica, "replay_position") >= written, "the replica", 120
        )
    _ask(replica, "stop_receiving")
    _ask(replica, "reload")
    wait_until(lambda: not _ask(replica, "is_receiving"), "streaming to stop")
    return began


def _orders(server: Postgres) -> int:
    return _ask(server, "count_orders")


def _ask(server: Postgres, name: str) -> Any:
    def ask() -> Any:
        with psycopg.connect(server.url, dbname=NAMES.namespace, autocommit=True) as connection:
            cursor = connection.execute(FAULT_QUERIES[name])
            return cursor.description and cursor.fetchone()[0]

    return insist(ask, 10)


def full_disk(scene: Scene) -> None:
    postgres = scene.stage.stack.postgres
    log = postgres.process.follow_log()
    try:
        with postgres.full_disk():
            wait_until(lambda: "No space left on device" in log(), "a write to fail", 15)
            scene.lasts(2, 4)
    finally:
        # It shuts down if it cannot write its WAL, and may be doing so now.
        insist(postgres.start, 60)


def step_clock(direction: int, scene: Scene) -> None:
    """By more than a lease. It is then put right, which is a step the other way."""
    stage = scene.stage
    ahead = direction * scene.dice.randint(2 * LEASE_SECONDS, 4 * LEASE_SECONDS)
    right = stage.value("clock_definition")

    def is_seen() -> bool:
        stamps = stage.value("workers_ahead", transaction) or []
        return any(abs(stamp - ahead) < LEASE_SECONDS for stamp in stamps)

    transaction = stage.value("transaction_number")
    with scene.schema:
        try:
            _move_clock(scene, 0, ahead)
            scene.lasts(3, 5)
            wait_until(is_seen, "a worker to write the wrong time", 10)
        finally:
            _move_clock(scene, ahead, 0)
            insist(lambda: _execute(scene, right), 120)


def _move_clock(scene: Scene, before: int, after: int) -> None:
    """Sessions see a new definition at different times, so it names one moment for them all."""

    def announce() -> None:
        at = time.time() + _SECONDS_OF_NOTICE
        definition = sql.SQL(FAULT_QUERIES["move_clock"]).format(at=at, before=before, after=after)
        _execute(scene, definition)
        # A commit that waited past that moment is the step itself.
        scene.clock_steps.append(ClockStep(max(at, time.time()), after))
        time.sleep(max(at - time.time(), 0))

    insist(announce, 120)


def _execute(scene: Scene, statement: str | sql.Composed) -> None:
    with scene.stage.connect() as connection:
        connection.execute(statement)
