"""Where an installation lives, and the names that it derives from its namespace."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, SecretStr

Duty = Literal["application", "worker", "connector", "auditor"]
DUTIES: tuple[Duty, ...] = get_args(Duty)


def _plain_url(url: SecretStr) -> SecretStr:
    """Take SQLAlchemy's and Heroku's spellings too, and keep the one that libpq reads."""
    plain, found = re.subn(
        r"(?i)^postgres(ql)?(\+\w+)?://", "postgresql://", url.get_secret_value().strip()
    )
    if not found:
        raise ValueError("write it as postgresql://user:password@host:5432/database")
    return SecretStr(plain)


def _usable_namespace(namespace: str) -> str:
    namespace = namespace.strip().lower()
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", namespace):
        raise ValueError("use up to 40 letters, digits, '_' or '-', starting with a letter")
    return namespace


DatabaseUrl = Annotated[SecretStr, AfterValidator(_plain_url)]


@dataclass(frozen=True)
class Names:
    namespace: str

    @property
    def notifications_topic(self) -> str:
        return f"{self.namespace}.notifications"

    @property
    def dead_letters_topic(self) -> str:
        return f"{self.namespace}.dead-letters"

    @property
    def consumer_group(self) -> str:
        return f"{self.namespace}.workers"

    @property
    def events_topic(self) -> str:
        return f"{self.namespace}.events"

    @property
    def heartbeat_topic(self) -> str:
        return f"{self.namespace}.heartbeat"

    @property
    def connector(self) -> str:
        return f"{self.namespace}.outbox"

    @property
    def slot(self) -> str:
        return self._in_postgres("outbox")

    @property
    def publication(self) -> str:
        return self._in_postgres("outbox")

    def role(self, duty: Duty) -> str:
        return self._in_postgres(duty)

    def _in_postgres(self, name: str) -> str:
        return f"{self.namespace.replace('-', '_')}_{name}"


class StoreSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    database_url: DatabaseUrl
    namespace: Annotated[str, AfterValidator(_usable_namespace)]

    @property
    def names(self) -> Names:
        return Names(self.namespace)
