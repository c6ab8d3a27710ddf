"""How to reach Kafka, and how its topics are made."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    model_validator,
)

from ..outbox.plaintext import is_loopback

_BROKER = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(:(?P<port>\d{1,5}))?", re.ASCII)


def _joined(brokers: Any) -> Any:
    return ",".join(map(str, brokers)) if isinstance(brokers, list) else brokers


def _plain_brokers(brokers: str) -> str:
    found = [_BROKER.fullmatch(broker) for broker in brokers.replace(",", " ").split()]
    if not found or not all(broker and int(broker["port"] or 0) < 2**16 for broker in found):
        raise ValueError("write it as host:9092, or host1:9092,host2:9092, with no scheme")
    return ",".join(f"{broker['host']}:{broker['port'] or 9092}" for broker in found if broker)


def _upper_case(name: Any) -> Any:
    return name.strip().upper().replace("_", "-") if isinstance(name, str) else name


SaslMechanism = Annotated[
    Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], BeforeValidator(_upper_case)
]


class KafkaSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    brokers: Annotated[str, BeforeValidator(_joined), AfterValidator(_plain_brokers)]
    session_timeout_seconds: float = Field(15, ge=1, le=300)

    partitions: int = Field(12, ge=1)
    replicas: int | None = Field(None, ge=1)
    retention_days: float = Field(7, gt=0, allow_inf_nan=False)
    dead_letter_retention_days: float = Field(30, gt=0, allow_inf_nan=False)
    events: bool = False

    tls: bool = False
    tls_ca_file: FilePath | None = None
    tls_cert_file: FilePath | None = None
    tls_key_file: FilePath | None = None

    sasl_mechanism: SaslMechanism | None = None
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    allow_plaintext: bool = False

    @model_validator(mode="after")
    def _require_whole_credentials(self) -> Self:
        if not self.tls and (self.tls_ca_file or self.tls_cert_file or self.tls_key_file):
            raise ValueError("a TLS file is given, so set tls = true")
        if bool(self.tls_cert_file) != bool(self.tls_key_file):
            raise ValueError("set both tls_cert_file and tls_key_file, or neither")
        sasl = (self.sasl_mechanism, self.sasl_username, self.sasl_password)
        if any(sasl) and not all(sasl):
            raise ValueError("set all of sasl_mechanism, sasl_username and sasl_password, or none")
        return self

    @model_validator(mode="after")
    def _protect_the_password(self) -> Self:
        """SCRAM never sends the password itself, and records hold only references."""
        hosts = (broker.rpartition(":")[0] for broker in self.brokers.split(","))
        exposed = self.sasl_mechanism == "PLAIN" and not (self.tls or all(map(is_loopback, hosts)))
        if exposed and not self.allow_plaintext:
            raise ValueError(
                "PLAIN without TLS would send sasl_password in the clear. Set tls = true, use "
                "SCRAM, or set allow_plaintext to true if you trust that network"
            )
        return self

    def client_options(self) -> dict[str, Any]:
        """The options of a confluent-kafka client."""
        transport = "SSL" if self.tls else "PLAINTEXT"
        options = {
            "bootstrap.servers": self.brokers,
            "client.id": "sendonce",
            "security.protocol": f"SASL_{transport}" if self.sasl_mechanism else transport,
            "ssl.ca.location": self.tls_ca_file,
            "ssl.certificate.location": self.tls_cert_file,
            "ssl.key.location": self.tls_key_file,
            "sasl.mechanism": self.sasl_mechanism,
            "sasl.username": self.sasl_username,
            "sasl.password": self.sasl_password and self.sasl_password.get_secret_value(),
        }
        return {name: str(value) for name, value in options.items() if value}
