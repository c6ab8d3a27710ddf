"""`doctor` names each cause, and `setup` repairs what it can."""

import pytest

from sendonce.connectors.connect_api import ConnectApi
from sendonce.connectors.settings import ConnectorSettings
from sendonce.connectors.slot import slot_status
from sendonce.operations.doctor.stream import check_arrival
from sendonce.operations.health.judgement import judge
from sendonce.operations.status import read_status
from sendonce.sandbox.stack.postgres import Postgres
from sendonce.sandbox.stack.processes import free_port, wait_until
from sendonce.streams.clients import admin_client
from sendonce.streams.settings import KafkaSettings
from sendonce.streams.topics import missing_topics
from tests.cli.conftest import bare_cli
from tests.monitoring.observers import Observers, text_of
from tests.production.checking import diagnose, failed, streams_one

__all__ = ["bare_cli"]


@pytest.fixture(scope="module")
def postgres():
    """A server whose slots are lost after a few WAL files."""
    with Postgres({"max_slot_wal_keep_size": "96MB"}) as server:
        yield server


def test_setup_repairs_a_connector_a_slot_and_a_topic(
    pipeline, kafka, kafka_connect, store, db, records, provider, bare_cli, monkeypatch
):
    names, broker = store.names, KafkaSettings(brokers=kafka.brokers)

    def slot_is_lost():
        db.execute("SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()")
        db.execute("CHECKPOINT")
        return slot_status(db, names).lost

    with ConnectApi(ConnectorSettings(connect_url=kafka_connect.url), names) as api:
        api.stop()
    [arrival] = check_arrival(db, broker, names, patience=1)
    assert arrival.health == "failed"
    observers = Observers(bare_cli, db)
    wait_until(lambda: not slot_status(db, names).active, "the slot to be let go")
    assert "no connector reads the slot" in judge(read_status(db))[0].headline
    concerns = observers.concerns()
    assert set(concerns) == {"connector", "group", "no_worker"}
    assert concerns["connector"]["headline"].endswith("is STOPPED")
    with monkeypatch.context() as patch:
        patch.setenv("SENDONCE_KAFKA__CONNECT_URL", f"http://127.0.0.1:{free_port()}")
        assert "Cannot reach Kafka Connect" in observers.concerns()["connector"]["headline"]
    wait_until(lambda: "is STOPPED" in text_of(observers.page()), "the console to say so")
    wait_until(slot_is_lost, "the slot to be lost")
    with admin_client(broker) as (admin, _):
        admin.delete_topics([names.dead_letters_topic])[names.dead_letters_topic].result()
    wait_until(lambda: missing_topics(broker, names), "the topic to go")

    found = diagnose(pipeline)
    assert failed(found) == {"connector", "slot", "topics"}
    assert "is STOPPED" in found["connector"]
    assert "is lost" in found["slot"]
    assert f"no topic {names.dead_letters_topic}" in found["topics"]
    assert found["providers"].startswith("ok")
    lost, *others = observers.concerns().values()
    assert [other["cause"] for other in others[:2]] == ["connector", "topics"]
    no_topic = others[1]["headline"]
    assert f"no topic {names.dead_letters_topic}" in no_topic
    wait_until(lambda: no_topic in text_of(observers.page()), "the console to miss the topic")
    assert (lost["scope"], lost["level"], lost["stops_mail"]) == ("stream", "failed", False)
    assert lost["headline"] in found["slot"]
    assert lost["headline"] in text_of(observers.page())

    pipeline.run("setup")
    streams_one(pipeline, records, "after the repair")
    found = diagnose(pipeline)
    assert all(text.startswith("ok") for text in found.values()), found
    assert "arrival" in found
    assert observers.concerns() == {}
    wait_until(lambda: "All is well" in text_of(observers.page()), "the console to agree")
    # Debezium could not use this URL, but `doctor` sets nothing up.
    host = f"{db.info.host}:{db.info.port}"
    two_hosts = pipeline.settings["database_url"].replace(host, f"{host},{host}")
    assert failed(diagnose(pipeline, database_url=two_hosts)) == set()
    assert len(provider.requests()) == 1
    assert db.execute("SELECT topic FROM sendonce.outbox").fetchall() == [
        {"topic": "notifications"}
    ]


def test_missing_grants_and_a_wrong_key_are_named_together(installation, store, db, provider):
    role = store.names.role
    db.execute(f"REVOKE EXECUTE ON FUNCTION sendonce.enqueue FROM {role('application')}")
    db.execute(f"REVOKE SELECT ON sendonce.workers FROM {role('worker')}")
    db.execute(f"REVOKE USAGE ON SCHEMA sendonce FROM {role('connector')}")

    found = diagnose(installation, providers__main__api_key="re_MARKER")

    assert failed(found) == {"grants", "providers"}
    assert f"{role('application')} lacks EXECUTE on sendonce.enqueue." in found["grants"]
    assert f"{role('worker')} lacks SELECT on sendonce.workers." in found["grants"]
    assert f"{role('connector')} lacks USAGE on sendonce." in found["grants"]
    assert "bad_api_key" in found["providers"]
    assert "MARKER" not in str(found)
    assert provider.requests() == []


def test_a_send_only_key_is_healthy_and_a_warning_is_no_failure(installation, provider):
    provider.configure(send_only=True)
    printed = installation.run("doctor").stdout
    assert "main answers, and accepts the credential" in printed
    assert "Fix: Start one with `sendonce worker`." in printed
    assert printed.endswith("Failures: 0. Warnings: 1.\n")


def test_a_dead_database_hides_no_other_check(installation):
    nobody = f"127.0.0.1:{free_port()}"
    found = diagnose(
        installation,
        database_url=f"postgresql://shop:MARKER@{nobody}/shop",
        providers__spare__api_key="re_spare",
        providers__spare__base_url=f"http://{nobody}",
    )
    assert failed(found) == {"database", "providers"}
    assert found["schema"].startswith("skipped")
    assert "ok: main answers" in found["providers"]
    assert "spare ended with connect_failed" in found["providers"]
    assert "MARKER" not in str(found)
