"""Kafka and Postgres go away and come back. They are this module's own, to disturb no other."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sendonce.operations.health.judgement import judge
from sendonce.operations.status import read_status
from sendonce.sandbox.installation import Installation
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.logins import create_connector_login
from sendonce.sandbox.stack.processes import wait_until
from sendonce.store.connection import connect
from sendonce.streams import clients
from tests.cli.conftest import bare_cli
from tests.monitoring.observers import Observers, text_of
from tests.pipeline.watching import (
    assert_accepted_once,
    assert_requested_once,
    logged,
    paths,
    wait_until_sharing,
)
from tests.production.checking import diagnose, failed
from tests.records import Records

__all__ = ["bare_cli"]


@pytest.fixture(scope="module")
def stack():
    with LocalStack() as services:
        yield services


@pytest.fixture
def postgres(stack):
    return stack.postgres


@pytest.fixture
def pipeline(stack, plain_settings, database_url, store, tmp_path):
    kafka = {
        "brokers": stack.kafka.brokers,
        "connect_url": stack.connect.url,
        "connector_database_url": create_connector_login(database_url, store.namespace),
        "partitions": 4,
        "session_timeout_seconds": 6,
    }
    settings = plain_settings | {"recovery_seconds": 86_400, "kafka": kafka}
    with Installation(settings, tmp_path) as ours:
        ours.run("setup")
        yield ours


def test_a_database_outage_under_load(pipeline, topic, postgres, store, records, provider):
    count = 2000
    provider.configure(latency=0.05)
    worker = pipeline.start_worker(concurrency=64, log_level="debug")
    ids = records.enqueue_many(count)
    wait_until(lambda: provider.accepted_count() >= count // 10, "mail to flow", 60)

    lines_before = len(worker.log_text().splitlines())
    postgres.kill()
    wait_until(lambda: logged(worker, "database.unavailable"), "the worker to notice")
    committed = sum(topic.committed(partition) for partition in range(4))
    assert committed <= provider.accepted_count() < count
    postgres.start()

    with connect(store.database_url) as connection:
        Records(connection).wait_for_states(accepted=count, timeout=90)
    assert_requested_once(provider, ids)
    topic.wait_until_committed(count)
    assert worker.running
    assert logged(worker, "database.available")
    assert len(worker.log_text().splitlines()) - lines_before <= 10, worker.log_text()


def test_workers_send_while_kafka_is_down(
    pipeline, topic, stack, records, provider, bare_cli, monkeypatch
):
    running = pipeline.start_worker(recovery_seconds=0.5)
    wait_until_sharing(running)
    stack.kafka.kill()
    # Both wait for the broker, so they are asked while the mail goes.
    observers = Observers(bare_cli, records.db)
    observers.page()
    diagnosis = ThreadPoolExecutor().submit(diagnose, pipeline)

    ids = records.enqueue_many(50, "for the running worker")
    records.wait_for_states(accepted=50)
    running.stop()
    assert running.wait() == 0

    ids += records.enqueue_many(50, "for the new worker")
    newcomer = pipeline.start_worker(recovery_seconds=0.5)
    records.wait_for_states(accepted=100)
    assert all(paths(records, one) == ["sweep"] for one in ids)
    # The metrics ask only the database, which sees no more than this.
    assert "bypassing" in {concern.cause for concern in judge(read_status(records.db))}
    with monkeypatch.context() as patch:
        patch.setattr(clients, "TIMEOUT_SECONDS", 0.5)
        [down] = observers.concerns().values()
    why = f"Cannot reach Kafka at {stack.kafka.brokers}"
    assert down["headline"] == f"The stream is down. {why}"
    assert (down["scope"], down["stops_mail"]) == ("stream", False)
    assert down["fix"].startswith("Check that it is running")
    wait_until(lambda: down["headline"] in text_of(observers.page()), "the console's verdict")
    assert "missing mail" not in text_of(observers.page())
    assert failed(diagnosis.result()) - {"slot"} == {"topics"}
    assert why in diagnosis.result()["topics"]

    # Every record still comes, and the worker that started without a broker commits it.
    stack.kafka.start()
    topic.wait_until_committed(100)
    assert newcomer.running
    assert_requested_once(provider, ids)

    newcomer.stop()
    records.advance_clock(minutes=1)
    pipeline.start_worker()
    afterwards = records.enqueue("afterwards")
    records.wait_for(afterwards, "accepted", 60)
    assert paths(records, afterwards) == ["stream"]
    wait_until(lambda: observers.concerns() == {}, "status to fall silent")
    wait_until(lambda: "All is well" in text_of(observers.page()), "the console to agree")
    assert_accepted_once(provider, [*ids, afterwards])
