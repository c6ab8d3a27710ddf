"""What the driver takes from Faust and aiokafka. An upgrade that moves a part fails its test."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer import fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import KafkaError
from structlog.testing import capture_logs

from sendonce.streams import app, driver
from tests.streams.harness import Worker, on_uvloop, until

PRIVATE_NAMES = {
    "_new_consumer_thread",
    "_consumer",
    "_coordinator",
    "_fetcher",
    "_fetch_max_wait_ms",
    "_client",
}
# Public, but a method that overrides nothing any more would fail in silence.
OVERRIDES = {
    app.App: ["BootStrategy", "on_first_start", "on_init_dependencies"],
    app._ConsumeOnly: ["enable_kafka_producer", "enable_sensors"],
    driver.Transport: ["Consumer", "Fetcher"],
    driver.Consumer: ["commit", "on_buffer_full", "on_partitions_revoked", "verify_event_path"],
    driver._ConsumerThread: ["Worker", "commit", "on_crash", "on_start", "on_thread_stop"],
}


def thread_of(worker):
    return worker.stream._agent.driver.thread


def private_names(path):
    """Those that the file uses and does not define, or defines over a library's own."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    stored = [node for node in attributes if isinstance(node.ctx, ast.Store)]
    defined = {node.attr for node in stored if ast.unparse(node.value) == "self"}
    defined |= {
        node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    inherited = {
        name
        for ours in (*OVERRIDES, driver.Fetcher)
        if inspect.getfile(ours) == str(path)
        for name in dir(ours.__base__)
    }
    foreign = ({node.attr for node in attributes} - defined) | (defined & inherited)
    # Names in capitals are confluent-kafka's public error codes.
    return {name for name in foreign if re.match("_[a-z]", name)}


def test_one_file_has_all_the_private_names():
    found = {path.name: private_names(path) for path in Path(driver.__file__).parent.glob("*.py")}
    assert {name: names for name, names in found.items() if names} == {"driver.py": PRIVATE_NAMES}


@pytest.mark.parametrize(
    ("ours", "name"), [(ours, name) for ours, names in OVERRIDES.items() for name in names]
)
def test_the_library_still_has_what_we_override(ours, name):
    assert name in vars(ours)
    assert hasattr(ours.__base__, name)


@on_uvloop
async def test_faust_calls_new_consumer_thread(settings, names):
    consumer = app.create_app(settings, names).driver
    assert consumer.thread.consumer is consumer
    consumer.thread.thread_loop.close()


@on_uvloop
async def test_fausts_thread_keeps_aiokafka_in_consumer(topic):
    async with Worker(topic) as worker:
        await until(lambda: worker.stream._agent and worker.stream._agent.has_joined)
        assert isinstance(thread_of(worker).kafka, AIOKafkaConsumer)


@on_uvloop
async def test_aiokafkas_coordinator_tells_membership(settings, topic):
    consumer = AIOKafkaConsumer(bootstrap_servers=settings.brokers, group_id="membership")
    async with consumer:
        group = consumer._coordinator
        assert (group.coordinator_id, group.generation > 0) == (None, False)
        consumer.subscribe([topic.names.notifications_topic])
        await until(consumer.assignment)
        assert group.coordinator_id is not None
        assert group.generation > 0


@on_uvloop
async def test_aiokafkas_coordinator_gives_up_its_error_to_check_errors(topic, monkeypatch):
    async def refuse(*_):
        raise KafkaError("the group refused this member")

    monkeypatch.setattr(GroupCoordinator, "_do_rejoin_group", refuse)
    with capture_logs() as logs:
        async with Worker(topic) as worker:
            await until(lambda: worker.stream._agent and thread_of(worker).group_failed)
            monkeypatch.undo()
    assert "KafkaError" in [line.get("error") for line in logs]


@on_uvloop
async def test_aiokafkas_fetcher_asks_the_broker_for_a_short_wait(topic, monkeypatch):
    waits, make_request = [], fetcher.FetchRequest

    def note_wait(max_wait_ms, *arguments, **options):
        waits.append(max_wait_ms)
        return make_request(max_wait_ms, *arguments, **options)

    monkeypatch.setattr(fetcher, "FetchRequest", note_wait)
    async with Worker(topic):
        await until(lambda: len(waits) >= 2)
    assert set(waits) == {100}


@on_uvloop
async def test_aiokafkas_client_is_closed_though_its_stop_trips(topic, monkeypatch):
    close = fetcher.Fetcher.close

    async def trip(self):
        await close(self)
        raise asyncio.CancelledError

    monkeypatch.setattr(fetcher.Fetcher, "close", trip)
    async with Worker(topic) as worker:
        await until(lambda: worker.stream.joined)
        connections = list(thread_of(worker).kafka._client._conns.values())
    assert connections
    assert not any(connection.connected() for connection in connections)
