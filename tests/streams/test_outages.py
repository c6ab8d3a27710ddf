"""What the stream waits out, and what makes it start a new agent."""

import asyncio
import logging
import ssl

import pytest
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import KafkaError
from structlog.testing import capture_logs

from sendonce.sandbox.stack.kafka import Kafka
from sendonce.sandbox.stack.processes import free_port
from sendonce.store.errors import OperatorError
from sendonce.streams.settings import KafkaSettings
from sendonce.streams.topics import ensure_topics
from tests.private_ca import PrivateCa
from tests.streams.harness import Topic, Worker, on_uvloop, until

PASSWORD = "dummy-password"


@pytest.fixture(scope="module")
def own_broker(tmp_path_factory):
    """A broker that may be killed, and settings for its SCRAM-over-TLS listener."""
    folder = tmp_path_factory.mktemp("tls")
    ca, both = PrivateCa(folder), folder / "both.pem"
    both.write_text(ca.key.read_text() + ca.certificate.read_text())
    port = free_port()
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(both),
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
    }
    user = ["--add-scram", f"SCRAM-SHA-512=[name=worker,password={PASSWORD}]"]
    with Kafka(properties, user, {"SASL_SSL": port}) as broker:
        yield (
            broker,
            {
                "brokers": f"127.0.0.1:{port}",
                "partitions": 1,
                "tls": True,
                "tls_ca_file": ca.file,
                "sasl_mechanism": "scram-sha-512",
                "sasl_username": "worker",
                "sasl_password": PASSWORD,
            },
        )


def waiting_for(logs, words):
    return [line for line in logs if words in line.get("problem", "")]


@on_uvloop
async def test_it_waits_for_its_topic_and_speaks_scram_over_tls(own_broker, names):
    topic = Topic(KafkaSettings(**own_broker[1]), names)
    with capture_logs() as logs:
        async with Worker(topic) as worker:
            await until(lambda: waiting_for(logs, f"no topic {names.notifications_topic}"))
            ensure_topics(topic.settings, names)
            topic.write([1])
            await until(lambda: worker.offered == [1])
    assert topic.committed() == 1


@on_uvloop
async def test_a_wrong_password_is_named(own_broker, names):
    settings = KafkaSettings(**own_broker[1] | {"sasl_password": "MARKER"})
    with capture_logs() as logs:
        async with Worker(Topic(settings, names)) as worker:
            await until(lambda: waiting_for(logs, "refused the login"))
            assert not worker.stream.joined
    assert "MARKER" not in str(logs)


@on_uvloop
async def test_running_and_new_workers_ride_out_an_outage_quietly(own_broker, names, capfd):
    broker, _ = own_broker
    settings = KafkaSettings(brokers=broker.brokers, partitions=2, session_timeout_seconds=2)
    ensure_topics(settings, names)
    topic = Topic(settings, names)
    topic.write(range(5))
    with capture_logs() as logs:
        async with Worker(topic, hold={2}) as running, Worker(topic, hold={2}) as leaving:
            await until(lambda: running.stream.joined and leaving.stream.joined)
            await until(lambda: running.held or leaving.held)
            broker.kill()
            for worker in (running, leaving):
                worker.hold = ()
                for finished in worker.held.values():
                    finished()
            async with Worker(topic) as late:
                with pytest.raises(OperatorError, match="Cannot reach Kafka"):
                    await asyncio.to_thread(ensure_topics, settings, names)
                await until(lambda: len(waiting_for(logs, "Cannot reach Kafka")) == 3)
                assert not running.stream.joined
                leaving.stream.stop()
                await asyncio.wait_for(leaving.running, 10)

                await asyncio.to_thread(broker.start)
                await until(lambda: running.stream.joined and late.stream.joined)
                topic.write([5], partition=0)
                topic.write([6], partition=1)
                await until(lambda: {5, 6} <= {*running.offered, *late.offered})
    assert (topic.committed(0), topic.committed(1)) == (6, 1)
    assert len(logs) < 30
    assert capfd.readouterr().err == ""


@on_uvloop
async def test_a_swallowed_group_error_is_a_stall_that_a_new_agent_ends(topic, monkeypatch):
    async def refuse(*_):
        raise KafkaError("the group refused this member")

    monkeypatch.setattr(GroupCoordinator, "_do_rejoin_group", refuse)
    topic.settings = topic.settings.model_copy(update={"session_timeout_seconds": 1})
    topic.write([1])
    with capture_logs() as logs:
        async with Worker(topic) as worker:
            await until(lambda: any("not a member" in line.get("error", "") for line in logs))
            monkeypatch.undo()
            await until(lambda: worker.offered == [1])


@on_uvloop
async def test_an_agent_that_cannot_be_made_is_tried_again(topic, monkeypatch):
    def refuse(*_):
        raise ssl.SSLError("a key that only librdkafka can read")

    monkeypatch.setattr("sendonce.streams.agent.create_app", refuse)
    topic.write([1])
    with capture_logs() as logs:
        async with Worker(topic) as worker:
            await until(lambda: any(line.get("error") == "SSLError" for line in logs))
            monkeypatch.undo()
            await until(lambda: worker.offered == [1])


def test_library_logs_are_few_and_hold_no_record():
    library = logging.getLogger("faust.agents.agent")
    with capture_logs() as logs:
        library.error("Cannot handle %r: %r", b"MARKER", ValueError("MARKER"))
        library.error(f"Cannot decode {b'MARKER'}")
        for number in range(1000):
            library.error(f"Trouble {number}")
    assert len(logs) == 5
    assert logs[0]["error"] == "ValueError"
    assert "MARKER" not in str(logs)
