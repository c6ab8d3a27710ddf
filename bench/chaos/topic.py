"""The notifications topic from outside: the workers' progress in it, and ways to disturb it."""

import contextlib
import logging
import time
from collections.abc import Iterator

import orjson
from confluent_kafka import OFFSET_INVALID, Consumer, Producer, TopicPartition

from .stage import NAMES, PARTITIONS

_GARBAGE = [None, b"\xff\x00", b"[]", b'{"version": 1, "id": 7}', b'{"version": 0}', b"x" * 70_000]
_TIMEOUT = 5


class Topic:
    def __init__(self, brokers: str) -> None:
        # A time, and each partition's committed offset then.
        self.progress: list[tuple[float, dict[int, int]]] = []
        self._options = {
            "bootstrap.servers": brokers,
            "reconnect.backoff.max.ms": 500,
            "log_level": 0,
            "logger": logging.getLogger(__name__),
        }
        # It never joins the group. An admin client would do, but librdkafka can abort the whole
        # process when the broker dies under that client's request for a group's offsets.
        self._observer = Consumer(
            self._options
            | {
                "group.id": NAMES.consumer_group,
                "enable.auto.commit": False,
                "session.timeout.ms": 6000,
            }
        )

    def close(self) -> None:
        self._observer.close()

    def note_progress(self) -> dict[int, int]:
        offsets = {at.partition: at.offset for at in self._observer.committed(_partitions(), 2)}
        self.progress.append((time.time(), offsets))
        return offsets

    def ends(self) -> dict[int, int]:
        watermarks = self._observer.get_watermark_offsets
        return {at.partition: watermarks(at, _TIMEOUT)[1] for at in _partitions()}

    def lag(self) -> int:
        committed = self.note_progress()
        return sum(end - max(0, committed[number]) for number, end in self.ends().items())

    def rewind(self) -> None:
        """Kafka refuses while the group has members."""
        committed = self._observer.commit(offsets=_partitions(0), asynchronous=False)
        if any(at.error for at in committed):
            raise RuntimeError("Kafka refused the offsets.")

    def write_garbage(self) -> None:
        producer, errors = Producer(self._options), []
        for number, value in enumerate(_GARBAGE):
            producer.produce(
                NAMES.notifications_topic,
                value,
                partition=number % PARTITIONS,
                on_delivery=lambda error, _: errors.append(error),
            )
        if producer.flush(_TIMEOUT) or any(errors):
            raise RuntimeError("Kafka did not take the garbage.")

    def read(self) -> Iterator[tuple[int, int, str]]:
        """Each record's partition, offset and notification ID."""
        unread = {number: end for number, end in self.ends().items() if end}
        with contextlib.closing(Consumer(self._options | {"group.id": "reader"})) as consumer:
            consumer.assign(_partitions(0))
            while unread:
                records = consumer.consume(10_000, 0.2) or consumer.consume(1, 60)
                if not records:
                    raise TimeoutError("The topic could not be read to its end.")
                for record in records:
                    if record.error():
                        continue
                    if record.value() not in _GARBAGE:
                        mail = orjson.loads(record.value()).get("id")
                        yield record.partition(), record.offset(), mail
                    if record.offset() + 1 == unread.get(record.partition()):
                        del unread[record.partition()]


def _partitions(offset: int = OFFSET_INVALID) -> list[TopicPartition]:
    return [TopicPartition(NAMES.notifications_topic, n, offset) for n in range(PARTITIONS)]
