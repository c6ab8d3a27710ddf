"""Watches the heartbeat topic for one record."""

import time
from collections.abc import Callable

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from ..store.settings import Names
from .clients import admin_client, lone_reader, partitions_of
from .settings import KafkaSettings
from .topics import offsets_at


def time_arrival(
    settings: KafkaSettings, names: Names, key: str, send: Callable[[], None], patience: float
) -> float | None:
    """Seconds from `send` until a record with that key is read, or None if none comes in time."""
    topic = names.heartbeat_topic
    with admin_client(settings) as (admin, cluster):
        ends = offsets_at(admin, partitions_of(cluster, topic), "end")
    with lone_reader(settings, f"{names.namespace}.doctor") as reader:
        reader.assign([TopicPartition(topic, number, end) for number, end in ends.items()])
        started = time.monotonic()
        send()
        while time.monotonic() - started < patience:
            message = reader.poll(0.2)
            if message is None:
                continue
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if message.key() == key.encode():
                return time.monotonic() - started
    return None
