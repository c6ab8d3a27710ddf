"""Reads the dead-letter topic without joining a consumer group or committing for one."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..store.errors import OperatorError
from ..store.settings import Names
from .clients import TIMEOUT_SECONDS, admin_client, lone_reader, partitions_of
from .records import Unreadable, read_fields, unreadable
from .settings import KafkaSettings
from .topics import offsets_at

UNREADABLE_DEAD_LETTER = "unreadable_dead_letter"

_EPOCH = datetime.fromtimestamp(0, UTC)
_PAYLOAD_FIELDS = {
    "reason": "reason",
    "id": "id",
    "tenant": "tenant",
    "attempts": "attempts",
    "in_doubt": "in_doubt",
    "problem": "problem",
    "digest": "digest",
    "topic": "original_topic",
    "partition": "original_partition",
    "offset": "original_offset",
}


class DeadLetter(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    # Where it is in the dead-letter topic.
    partition: int
    offset: int
    timestamp: datetime | None
    headers: dict[str, str] = Field(default_factory=dict)

    reason: str

    # For a quarantined notification.
    id: UUID | None = None
    tenant: str | None = None
    attempts: int | None = None
    in_doubt: bool | None = None

    # For `unreadable_record`. An `unreadable_dead_letter` has only the first two.
    problem: str | None = None
    digest: str | None = None
    original_topic: str | None = None
    original_partition: int | None = None
    original_offset: int | None = None


def read_dead_letters(settings: KafkaSettings, names: Names) -> Iterator[DeadLetter]:
    """Everything in the topic at the time of the first `next`, oldest first in each partition."""
    topic = names.dead_letters_topic
    with admin_client(settings) as (admin, cluster):
        ends = offsets_at(admin, partitions_of(cluster, topic), "end")
    unread = {partition: end for partition, end in ends.items() if end > 0}
    if not unread:
        return
    with lone_reader(settings, f"{names.namespace}.dead-letter-reader") as reader:
        reader.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
        while unread:
            message = reader.poll(2 * TIMEOUT_SECONDS)
            if message is None:
                raise OperatorError(f"Kafka stopped answering while {topic} was read. Try again.")
            error, partition = message.error(), message.partition()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if partition not in unread:
                continue
            if error or (message.offset() or 0) >= unread[partition]:
                del unread[partition]
            else:
                yield _dead_letter(message)


def _dead_letter(message: Message) -> DeadLetter:
    place: dict[str, Any] = {
        "partition": message.partition(),
        "offset": message.offset(),
        "timestamp": _timestamp(message),
    }
    fields = read_fields(message.value())
    if not isinstance(fields, Unreadable):
        known = {name: fields[key] for key, name in _PAYLOAD_FIELDS.items() if key in fields}
        try:
            return DeadLetter(**place, **known, headers=_headers(message))
        except ValidationError:
            fields = unreadable("bad_fields", message.value())
    return DeadLetter(
        **place, reason=UNREADABLE_DEAD_LETTER, problem=fields.reason, digest=fields.digest
    )


def _timestamp(message: Message) -> datetime | None:
    _, milliseconds = message.timestamp()
    try:
        return _EPOCH + timedelta(milliseconds=milliseconds) if milliseconds >= 0 else None
    except OverflowError:
        return None


def _headers(message: Message) -> dict[str, str]:
    # An empty column of the outbox arrives as a header with no value.
    return {
        name: value.decode(errors="replace")
        for name, value in dict(message.headers() or ()).items()
        if isinstance(value, bytes)
    }
