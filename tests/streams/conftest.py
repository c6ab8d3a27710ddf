import itertools

import pytest

from sendonce.store.settings import Names
from sendonce.streams.logs import quiet_kafka_logs
from sendonce.streams.settings import KafkaSettings
from sendonce.streams.topics import ensure_topics
from tests.streams.harness import Topic

_numbers = itertools.count(1)


@pytest.fixture(autouse=True)
def _quiet():
    quiet_kafka_logs()


@pytest.fixture
def names():
    return Names(f"stream{next(_numbers)}")


@pytest.fixture
def settings(kafka):
    return KafkaSettings(brokers=kafka.brokers, partitions=2, session_timeout_seconds=3)


@pytest.fixture
def topic(settings, names):
    ensure_topics(settings, names)
    return Topic(settings, names)
