import time

import pytest
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from sendonce.connectors.connect_api import ConnectApi
from sendonce.connectors.connector import ensure_connector, remove_connector
from sendonce.connectors.settings import ConnectorSettings
from sendonce.sandbox.stack.logins import create_connector_login
from sendonce.store.connection import connect
from sendonce.streams.clients import lone_reader
from sendonce.streams.settings import KafkaSettings
from sendonce.streams.topics import ensure_topics


def connector_status(settings, names):
    with ConnectApi(settings, names) as api:
        return api.status()


class Pipeline:
    """From an outbox row to its topic."""

    def __init__(self, store, brokers, connect_url):
        self.store, self.names = store, store.names
        self.kafka = KafkaSettings(brokers=brokers, partitions=1)
        login = create_connector_login(store.database_url.get_secret_value(), store.namespace)
        self.settings = ConnectorSettings(connect_url=connect_url, connector_database_url=login)
        ensure_topics(self.kafka, self.names)

    def ensure(self, **options):
        with connect(self.store.database_url) as connection:
            ensure_connector(self.settings, self.store, connection, **options)

    def remove(self):
        with connect(self.store.database_url) as connection:
            remove_connector(self.settings, self.store, connection)

    def insert(self, key, topic="notifications", payload='{"version": 1}', **headers):
        row = {"created_at": "now", "key": key, "topic": topic, "payload": payload, **headers}
        marks = ", ".join(["%s"] * len(row))
        with connect(self.store.database_url) as connection:
            statement = f"INSERT INTO sendonce.outbox ({', '.join(row)}) VALUES ({marks})"
            connection.execute(statement, list(row.values()))

    def wait_for(self, key=None, topic="notifications"):
        deadline = time.monotonic() + 40
        with lone_reader(self.kafka, "tests") as reader:
            reader.assign([TopicPartition(f"{self.names.namespace}.{topic}", 0, OFFSET_BEGINNING)])
            while time.monotonic() < deadline:
                message = reader.poll(0.2)
                arrived = message is not None and not message.error()
                if arrived and (key is None or message.key() == key.encode()):
                    return message
        pytest.fail(f"{key} did not reach {topic}")


@pytest.fixture
def pipeline(store, kafka, kafka_connect):
    pipeline = Pipeline(store, kafka.brokers, kafka_connect.url)
    yield pipeline
    pipeline.remove()
