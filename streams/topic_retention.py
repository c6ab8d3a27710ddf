"""Gives topics that already exist the retention that the settings ask for."""

# pyright: reportPrivateImportUsage=false

from collections.abc import Collection

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from ..store.settings import Names
from .clients import TIMEOUT_SECONDS, admin_client
from .settings import KafkaSettings
from .topics import wanted_topics

_RETENTION = "retention.ms"


def apply_topic_retention(
    settings: KafkaSettings, names: Names, just_created: Collection[str] = ()
) -> dict[str, str | None]:
    """The topics that were changed, with None, and those where Kafka refused, with its reason."""
    outcomes: dict[str, str | None] = {}
    with admin_client(settings) as (admin, _):
        for topic in wanted_topics(settings, names):
            if topic.topic in just_created:
                continue
            try:
                if _change(admin, topic.topic, (topic.config or {})[_RETENTION]):
                    outcomes[topic.topic] = None
            except KafkaException as failure:
                # Somebody else may own the topics.
                outcomes[topic.topic] = failure.args[0].str()
    return outcomes


def _change(admin: AdminClient, topic: str, milliseconds: str) -> bool:
    entry = ConfigEntry(_RETENTION, milliseconds, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    present = admin.describe_configs([resource], request_timeout=TIMEOUT_SECONDS)[resource].result()
    if present[_RETENTION].value == milliseconds:
        return False
    admin.incremental_alter_configs([resource], request_timeout=TIMEOUT_SECONDS)[resource].result()
    return True
