"""Composes every folder's settings, from variables, secret files and a TOML file."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from ..connectors.settings import ConnectorSettings
from ..consumers.settings import DeliverySettings
from ..operations.retention.settings import RetentionSettings
from ..operations.text_files import parse_toml, read_text
from ..outbox.attachments import AttachmentStore
from ..outbox.plaintext import refuse_plain_http
from ..store.connection import Connection
from ..store.errors import OperatorError
from ..store.schema import open_installation
from ..store.settings import StoreSettings
from ..streams.settings import KafkaSettings
from .settings_errors import explain_settings

_DEFAULT_FILE = Path("sendonce.toml")
_MOST_BYTES = 10_000_000
_ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class Kafka(KafkaSettings, ConnectorSettings):
    """The `[kafka]` table."""

    @model_validator(mode="after")
    def _protect_the_connect_login(self) -> Self:
        """Without a login, Connect shows all that we send it to whoever asks, even over TLS."""
        if self.connect_url and self.connect_password and not self.allow_plaintext:
            refuse_plain_http(self.connect_url, "connect_password and Debezium's password")
        return self


class Settings(  # pyright: ignore[reportIncompatibleVariableOverride]
    BaseSettings, StoreSettings, DeliverySettings
):
    model_config = SettingsConfigDict(
        env_prefix="SENDONCE_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        hide_input_in_errors=True,
    )

    kafka: Kafka | None = None
    retention: RetentionSettings = RetentionSettings()
    monitoring_port: Annotated[int, Field(ge=1, le=65_535)] | None = None
    monitoring_host: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = (
        "127.0.0.1"
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"

    def attachment_store(self) -> AttachmentStore | None:
        return self.attachments and self.attachments.open(self.namespace)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The first wins. The files' values arrive as arguments.
        return env_settings, init_settings


@dataclass(frozen=True)
class SettingsFiles:
    """What the files held at one reading."""

    toml_path: Path
    toml: str = field(repr=False)
    secrets: dict[str, str] = field(repr=False)


def load_settings() -> Settings:
    return settings_from(read_settings_files())


def read_settings_files() -> SettingsFiles:
    named = os.environ.get("SENDONCE_CONFIG", "").strip()
    path = Path(named).expanduser() if named else _DEFAULT_FILE
    toml = read_text(path, _MOST_BYTES) if named or path.exists() else ""
    return SettingsFiles(path, toml, _read_secret_files())


def settings_from(files: SettingsFiles) -> Settings:
    """Variables win over secret files, and those over the TOML file."""
    secrets = EnvSettingsSource(Settings)
    secrets.env_vars = {name: value for name, value in files.secrets.items() if value}
    written = _with_plain_keys(parse_toml(files.toml, files.toml_path))
    try:
        return Settings(**_merged(written, secrets()))
    except ValidationError as error:
        raise OperatorError(explain_settings(error, Settings, files.toml_path)) from None
    except SettingsError as error:
        raise OperatorError(
            f"A SENDONCE_ variable names a whole table ({error}). Set its keys one by one, "
            "as in SENDONCE_KAFKA__BROKERS."
        ) from None


def open_database() -> Connection:
    return open_installation(load_settings())


def _read_secret_files() -> dict[str, str]:
    """The files of SENDONCE_SECRETS_DIR that are named like variables."""
    folder = os.environ.get("SENDONCE_SECRETS_DIR", "").strip()
    if not folder:
        return {}
    try:
        paths = sorted(Path(folder).expanduser().iterdir())
    except OSError as error:
        raise OperatorError(
            f"Cannot read SENDONCE_SECRETS_DIR, {folder}: {error.strerror}."
        ) from None
    return {
        path.name.lower(): read_text(path, _MOST_BYTES).rstrip("\n")
        for path in paths
        if path.name.lower().startswith("sendonce_")
    }


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def _with_plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    """Keys in lower case, as they come from variables, so that the two merge."""
    return {
        key.lower(): _with_plain_keys(value) if isinstance(value, dict) else value
        for key, value in table.items()
    }
