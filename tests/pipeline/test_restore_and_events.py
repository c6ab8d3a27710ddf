"""Status events and a restore, through Debezium and Kafka."""

import re
import sys
from pathlib import Path

from pydantic import SecretStr

from sendonce.connectors.connector import discard_connector
from sendonce.connectors.settings import ConnectorSettings
from sendonce.sandbox.stack.processes import Process, wait_until
from sendonce.store.connection import connect
from tests.backups import dump, restore
from tests.pipeline.watching import ONE_BY_ONE, assert_accepted_once, paths
from tests.records import Records

MANUAL = (Path(__file__).parents[2] / "docs" / "reference" / "events.md").read_text()


def test_the_documented_consumer_hears_of_closings(pipeline, records, provider, db, kafka, store):
    topic = store.names.events_topic
    worker = pipeline.start_worker()
    records.wait_for(records.enqueue("before"), "accepted", 60)
    assert db.execute("SELECT FROM sendonce.outbox WHERE topic = 'events'").rowcount == 0
    assert pipeline.run("setup", "--print", "topics", kafka__events=True).stdout.count(topic) == 2
    assert f"created {topic}" in pipeline.run("setup", kafka__events=True).stdout

    sent = records.enqueue("a", correlation_id="order-1")
    records.enqueue("b", {"to": ["kim@"]}, correlation_id="order-2")
    example = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)[-1]
    reader = Process("The example", [sys.executable, "-c", example, kafka.brokers, topic])
    pipeline.processes.append(reader.start())
    lines = ("order-1 accepted None", "order-2 quarantined invalid_recipient")
    wait_until(lambda: all(line in reader.log_text() for line in lines), "both events", 60)
    worker.stop()

    query = "SELECT payload FROM sendonce.outbox WHERE topic = 'events' AND key = %s"
    [row] = db.execute(query, [sent])
    fields = "version type id tenant state reason in_doubt delivery correlation_id time"
    assert set(row["payload"]) == set(fields.split())
    assert paths(records, sent) == ["stream"]


def test_a_restore_under_another_name_doubles_nothing_and_streams_again(
    pipeline, records, provider, postgres, store, db, kafka_connect, containers
):
    worker = pipeline.start_worker(**ONE_BY_ONE)
    provider.inject("accept_then_hang", times=5)
    mails = records.enqueue_many(20)
    records.wait_for_states(accepted=15, attempting=5)
    backup = dump(pipeline.database_url)
    provider.release()
    records.wait_for_states(accepted=20)
    refusal = pipeline.run("setup", "--after-restore", check=False)
    assert refusal.returncode != 0
    assert "Workers are running" in refusal.stderr
    lost = records.enqueue("after the backup")
    records.wait_for(lost, "accepted")
    worker.stop()

    url = restore(postgres, backup)
    with connect(SecretStr(url)) as connection:
        inner_url = containers.inner_url(url) if containers else url
        moved = {"database_url": url, "kafka__connector_database_url": inner_url} | ONE_BY_ONE
        try:
            assert "5 to be retried" in pipeline.run("setup", "--after-restore", **moved).stdout
            copy = Records(connection)
            pipeline.start_worker(**moved)
            fresh = copy.enqueue("after the restore")
            copy.wait_for_states(accepted=21)
            assert paths(copy, fresh) == ["stream"]
            assert_accepted_once(provider, [*mails, lost, fresh])
        finally:
            settings = ConnectorSettings(
                connect_url=kafka_connect.url, connector_database_url=inner_url
            )
            discard_connector(settings, store, connection)
