"""Short-lived confluent-kafka clients that print nothing and explain their failures."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    ClusterMetadata,  # pyright: ignore[reportPrivateImportUsage]
)

from ..store.errors import OperatorError
from .settings import KafkaSettings

TIMEOUT_SECONDS = 5.0

_SILENT = logging.Logger("librdkafka")
_SILENT.disabled = True


@contextmanager
def admin_client(settings: KafkaSettings) -> Iterator[tuple[AdminClient, ClusterMetadata]]:
    """A client that has reached the cluster, and what it found there."""
    errors: list[KafkaError] = []
    with _explained(settings, errors):
        admin = AdminClient(_options(settings, errors))
        yield admin, _first_metadata(admin, errors)


@contextmanager
def lone_reader(settings: KafkaSettings, group: str) -> Iterator[Consumer]:
    """A consumer for `assign`. librdkafka demands a group name, but neither joins nor commits."""
    errors: list[KafkaError] = []
    options = _options(settings, errors) | {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 50,
    }
    with _explained(settings, errors):
        consumer = Consumer(options)
        try:
            yield consumer
        finally:
            consumer.close()


def partitions_of(cluster: ClusterMetadata, topic: str) -> list[TopicPartition]:
    if topic not in cluster.topics:
        raise OperatorError(
            f"Kafka has no topic {topic}, or this login may not see it. Run `sendonce setup`."
        )
    return [TopicPartition(topic, number) for number in sorted(cluster.topics[topic].partitions)]


def _options(settings: KafkaSettings, errors: list[KafkaError]) -> dict[str, Any]:
    return settings.client_options() | {"logger": _SILENT, "error_cb": errors.append}


def _first_metadata(admin: AdminClient, errors: list[KafkaError]) -> ClusterMetadata:
    """Ask in growing steps, so that a refused login is reported without the whole wait."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    step = 0.5
    while True:
        try:
            # Asking for one topic by name could make the broker create it.
            return admin.list_topics(timeout=step)
        except KafkaException:
            admin.poll(0)
            step = min(2 * step, deadline - time.monotonic())
            if step < 0.1 or _first_of(errors, KafkaError._AUTHENTICATION):
                raise


@contextmanager
def _explained(settings: KafkaSettings, errors: list[KafkaError]) -> Iterator[None]:
    try:
        yield
    except KafkaException as failure:
        raise OperatorError(_explain(settings, [failure.args[0], *errors])) from None


def _explain(settings: KafkaSettings, errors: list[KafkaError]) -> str:
    kafka = f"Kafka at {settings.brokers}"
    if _first_of(errors, KafkaError._AUTHENTICATION):
        return (
            f"{kafka} refused the login. "
            "Check `sasl_mechanism`, `sasl_username` and `sasl_password` under [kafka]."
        )
    if error := _first_of(errors, KafkaError._SSL, KafkaError._INVALID_ARG):
        return f"Cannot use TLS with {kafka}: {error.str()}. Check the `tls` keys under [kafka]."
    if errors[0].code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT):
        return (
            f"Cannot reach {kafka}. Check that it is running, and that `brokers`, `tls` and "
            "`sasl_mechanism` under [kafka] match its listener."
        )
    return f"{kafka} answered {errors[0].name()}: {errors[0].str()}"


def _first_of(errors: list[KafkaError], *codes: int) -> KafkaError | None:
    return next((error for error in errors if error.code() in codes), None)
