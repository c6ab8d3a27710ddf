"""How to reach Kafka Connect, and how Connect reaches the database."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, SecretStr, model_validator

from ..store.settings import DatabaseUrl


def _plain_http_url(url: str) -> str:
    url = url.strip().rstrip("/")
    if "@" in url:
        raise ValueError("put the login in connect_username and connect_password, not in the URL")
    if not re.fullmatch(r"(?i)https?://\S+", url):
        raise ValueError("write it as http://host:8083")
    return url


class ConnectorSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    # Workers never talk to Connect, so they need none of these.
    connect_url: Annotated[str, AfterValidator(_plain_http_url)] | None = None
    connect_username: str | None = None
    connect_password: SecretStr | None = None
    # Debezium's own login, at the address that Connect uses, past any pooler.
    connector_database_url: DatabaseUrl | None = None

    @model_validator(mode="after")
    def _require_whole_connect_login(self) -> Self:
        if bool(self.connect_username) != bool(self.connect_password):
            raise ValueError("set both connect_username and connect_password, or neither")
        return self
