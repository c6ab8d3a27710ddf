"""A private Kafka Connect worker with Debezium's Postgres connector."""

from collections.abc import Mapping

from .health import is_healthy
from .jars import fetch_jars
from .java import java_process, write_properties
from .processes import LOOPBACK, Process, free_port
from .scratch import ScratchDirectory
from .service import Service

PROPERTIES = {
    "group.id": "local-connect",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    "config.storage.topic": "local-connect.configs",
    "config.storage.replication.factor": "1",
    "offset.storage.topic": "local-connect.offsets",
    "offset.storage.replication.factor": "1",
    "offset.storage.partitions": "1",
    "status.storage.topic": "local-connect.status",
    "status.storage.replication.factor": "1",
    "status.storage.partitions": "1",
    "offset.flush.interval.ms": "1000",
    "plugin.discovery": "service_load",
    # A restarted worker would otherwise leave its connectors unassigned for five minutes.
    "scheduled.rebalance.max.delay.ms": "0",
    # It also cannot join until the killed worker's session has run out.
    "session.timeout.ms": "6000",
    "heartbeat.interval.ms": "1000",
}


class Connect(Service):
    """`url` is the REST API. `properties` win over the defaults."""

    label = "connect"

    def __init__(self, brokers: str, properties: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.port = free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self._properties = {
            **PROPERTIES,
            "bootstrap.servers": brokers,
            "listeners": self.url,
            **(properties or {}),
        }

    def _prepare(self, directory: ScratchDirectory) -> Process:
        properties = {"plugin.path": str(fetch_jars() / "plugins"), **self._properties}
        config = write_properties(directory.path / "connect.properties", properties)
        main_class = "org.apache.kafka.connect.cli.ConnectDistributed"
        return java_process("Kafka Connect", main_class, [config], directory)

    def _is_ready(self) -> bool:
        return is_healthy(self.port, "/health")
