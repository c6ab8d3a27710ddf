"""Composes every folder's settings, from variables, secret files and a TOML file."""

import os
import tomllib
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
from ..operations.retention_settings import RetentionSettings
from ..outbox.attachments import AttachmentStore
from ..outbox.plaintext import refuse_plain_http
from ..store.connection import Connection
from ..store.errors import OperatorError
from ..store.schema import open_installation
from ..store.settings import StoreSettings
from ..streams.settings import KafkaSettings
from .settings_errors import explain_settings

_DEFAULT_FILE = Path("sendonce.toml")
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
        secret_files = EnvSettingsSource(settings_cls)
        secret_files.env_vars = _read_secret_files()
        # The first wins. The TOML file's values arrive as arguments.
        return env_settings, secret_files, init_settings


def load_settings() -> Settings:
    named = os.environ.get("SENDONCE_CONFIG", "").strip()
    path = Path(named).expanduser() if named else _DEFAULT_FILE
    values = _read_file(path) if named or path.exists() else {}
    try:
        return Settings(**values)
    except ValidationError as error:
        raise OperatorError(explain_settings(error, Settings, path)) from None
    except SettingsError as error:
        raise OperatorError(
            f"A SENDONCE_ variable names a whole table ({error}). Set its keys one by one, "
            "as in SENDONCE_KAFKA__BROKERS."
        ) from None


def open_database() -> Connection:
    return open_installation(load_settings())


def _read_secret_files() -> dict[str, str]:
    """The files of SENDONCE_SECRETS_DIR that are named like variables, and are not empty."""
    folder = os.environ.get("SENDONCE_SECRETS_DIR", "").strip()
    if not folder:
        return {}
    try:
        paths = sorted(Path(folder).expanduser().iterdir())
    except OSError as error:
        raise OperatorError(
            f"Cannot read SENDONCE_SECRETS_DIR, {folder}: {error.strerror}."
        ) from None
    values = {
        path.name.lower(): _read_text(path).rstrip("\n")
        for path in paths
        if path.name.lower().startswith("sendonce_")
    }
    return {name: value for name, value in values.items() if value}


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return _with_plain_keys(tomllib.loads(_read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise OperatorError(f"{path} is not valid TOML: {error}.") from None


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise OperatorError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise OperatorError(f"{path} is not UTF-8. Save it as UTF-8.") from None


def _with_plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    """Keys in lower case, as they come from variables, so that the two merge."""
    return {
        key.lower(): _with_plain_keys(value) if isinstance(value, dict) else value
        for key, value in table.items()
    }
