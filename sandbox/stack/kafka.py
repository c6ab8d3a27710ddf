"""A private Apache Kafka: one node that is both broker and KRaft controller."""

import base64
import uuid
from collections.abc import Mapping, Sequence

from .java import java_process, write_properties
from .processes import LOOPBACK, Process, free_port
from .scratch import ScratchDirectory
from .service import Service

PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    # The default of 128 MB would take a quarter of the heap.
    "log.cleaner.dedupe.buffer.size": str(8 * 1024 * 1024),
    # A restarted broker is refused until the killed one's session has run out (9 s by default).
    "broker.session.timeout.ms": "4000",
    "broker.heartbeat.interval.ms": "500",
}


class Kafka(Service):
    """`brokers` is the plaintext listener.

    `properties` win over the defaults, and `format_arguments` go to `kafka-storage format`.
    `listeners` adds loopback listeners by protocol, such as `{"SASL_SSL": free_port()}`.
    """

    label = "kafka"

    def __init__(
        self,
        properties: Mapping[str, str] | None = None,
        format_arguments: Sequence[str] = (),
        listeners: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__()
        self.port = free_port()
        self.brokers = f"{LOOPBACK}:{self.port}"
        self._format_arguments = format_arguments
        self._properties = {
            **PROPERTIES,
            **_network_properties({"PLAINTEXT": self.port, **(listeners or {})}),
            **(properties or {}),
        }

    def listen_behind_relay(self, port: int, relay_port: int) -> None:
        """Call it before the start. Clients that come to `port` are sent on to `relay_port`."""
        properties = self._properties
        direct = properties["listeners"].rpartition(",CONTROLLER")[0]
        properties["advertised.listeners"] = f"{direct},RELAYED://{LOOPBACK}:{relay_port}"
        properties["listeners"] += f",RELAYED://{LOOPBACK}:{port}"
        properties["listener.security.protocol.map"] += ",RELAYED:PLAINTEXT"

    def _prepare(self, directory: ScratchDirectory) -> Process:
        properties = {"log.dirs": str(directory.path / "data"), **self._properties}
        config = write_properties(directory.path / "broker.properties", properties)
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        arguments = ["format", f"--cluster-id={cluster_id}", "-c", config, *self._format_arguments]
        java_process("Kafka's storage tool", "kafka.tools.StorageTool", arguments, directory).run()
        return java_process("Kafka", "kafka.Kafka", [config], directory)

    def _is_ready(self) -> bool:
        # The port opens before the broker answers on it.
        return "Kafka Server started" in self.process.log_text(this_run=True)


def _network_properties(ports: Mapping[str, int]) -> dict[str, str]:
    controller = f"{LOOPBACK}:{free_port()}"
    listeners = [f"{protocol}://{LOOPBACK}:{port}" for protocol, port in ports.items()]
    protocols = [f"{protocol}:{protocol}" for protocol in ports]
    return {
        "listeners": ",".join([*listeners, f"CONTROLLER://{controller}"]),
        "listener.security.protocol.map": ",".join([*protocols, "CONTROLLER:PLAINTEXT"]),
        "controller.quorum.voters": f"1@{controller}",
    }
