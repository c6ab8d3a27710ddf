"""The installation's topics, and how far its workers are behind."""

import time
import warnings
from collections.abc import Callable
from datetime import timedelta
from typing import Literal, TypeVar, cast

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    OffsetSpec,  # pyright: ignore[reportPrivateImportUsage]
)
from confluent_kafka.cimpl import NewTopic

from ..store.errors import OperatorError
from ..store.settings import Names
from .clients import TIMEOUT_SECONDS, admin_client, lone_reader, partitions_of
from .settings import KafkaSettings

_BROKER_DEFAULT = -1
_CREATION_SECONDS = 30
# What a new or restarted broker answers until it has loaded its groups and partitions.
_NOT_YET = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
)

Answer = TypeVar("Answer")


def wanted_topics(settings: KafkaSettings, names: Names) -> list[NewTopic]:
    def topic(name: str, partitions: int, retention: timedelta) -> NewTopic:
        milliseconds = str(retention // timedelta(milliseconds=1))
        config = {"cleanup.policy": "delete", "retention.ms": milliseconds}
        return NewTopic(name, partitions, settings.replicas or _BROKER_DEFAULT, config=config)

    topics = [
        topic(names.notifications_topic, settings.partitions, timedelta(settings.retention_days)),
        topic(names.dead_letters_topic, 1, timedelta(settings.dead_letter_retention_days)),
        topic(names.heartbeat_topic, 1, timedelta(hours=1)),
    ]
    if settings.events:
        retention = timedelta(settings.retention_days)
        topics.append(topic(names.events_topic, settings.partitions, retention))
    return topics


def ensure_topics(settings: KafkaSettings, names: Names) -> list[str]:
    """Create the topics that are missing and return their names. Others are left as they are."""
    with admin_client(settings) as (admin, cluster):
        wanted = wanted_topics(settings, names)
        missing = [topic for topic in wanted if topic.topic not in cluster.topics]
        created = [topic.topic for topic in missing if _create(admin, topic)]
        _wait_until_listed(admin, created)
        return created


def missing_topics(settings: KafkaSettings, names: Names) -> list[str]:
    with admin_client(settings) as (_, cluster):
        wanted = [topic.topic for topic in wanted_topics(settings, names)]
        return [name for name in wanted if name not in cluster.topics]


def group_size(settings: KafkaSettings, names: Names) -> int:
    """How many workers are in the consumer group."""
    group = names.consumer_group
    quietly = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
    with admin_client(settings) as (admin, _), quietly:
        # The newer call goes through the coordinator lookup that `_committed` avoids.
        found = admin.list_groups(group, timeout=TIMEOUT_SECONDS)
    return sum(len(one.members) for one in found)


def consumer_lag(settings: KafkaSettings, names: Names) -> int:
    """How many notification records the workers have not committed."""
    return sum(lag_by_partition(settings, names).values())


def lag_by_partition(settings: KafkaSettings, names: Names) -> dict[int, int]:
    with admin_client(settings) as (admin, cluster):
        partitions = partitions_of(cluster, names.notifications_topic)
        committed = _committed(settings, names.consumer_group, partitions)
        first = offsets_at(admin, partitions, "start")
        end = offsets_at(admin, partitions, "end")
    # A partition with no commit reports a negative offset.
    return {
        at.partition: max(0, end[at.partition] - max(at.offset, first[at.partition]))
        for at in committed
    }


def offsets_at(
    admin: AdminClient, partitions: list[TopicPartition], place: Literal["start", "end"]
) -> dict[int, int]:
    spec = OffsetSpec.earliest() if place == "start" else OffsetSpec.latest()
    wanted = dict.fromkeys(partitions, cast(OffsetSpec, spec))

    def ask() -> dict[int, int]:
        answers = admin.list_offsets(wanted, request_timeout=TIMEOUT_SECONDS)
        return {asked.partition: answer.result().offset for asked, answer in answers.items()}

    return _once_loaded(ask)


def _committed(
    settings: KafkaSettings, group: str, partitions: list[TopicPartition]
) -> list[TopicPartition]:
    """The admin client can ask this too, but aborts the process if the broker dies meanwhile."""
    with lone_reader(settings, group) as reader:
        return _once_loaded(lambda: reader.committed(partitions, timeout=TIMEOUT_SECONDS))


def _once_loaded(ask: Callable[[], Answer]) -> Answer:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            return ask()
        except KafkaException as failure:
            if failure.args[0].code() not in _NOT_YET or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def _create(admin: AdminClient, topic: NewTopic) -> bool:
    try:
        admin.create_topics([topic], request_timeout=_CREATION_SECONDS)[topic.topic].result()
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        if error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
            return False
        raise OperatorError(
            f"Kafka did not create the topic {topic.topic}: {error.str()} "
            "Check `partitions` and `replicas` under [kafka], and that this login may create it."
        ) from None
    return True


def _wait_until_listed(admin: AdminClient, topics: list[str]) -> None:
    """The controller confirms a topic a moment before the brokers know of it."""
    deadline = time.monotonic() + _CREATION_SECONDS
    while not admin.list_topics(timeout=TIMEOUT_SECONDS).topics.keys() >= set(topics):
        if time.monotonic() > deadline:
            raise OperatorError("Kafka does not list the new topics. Run `sendonce setup` again.")
        time.sleep(0.05)
