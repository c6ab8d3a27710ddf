"""Composes every folder's settings, from a TOML file and from variables."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ValidationError
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from ..connectors.settings import ConnectorSettings
from ..consumers.settings import DeliverySettings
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
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The file's values arrive as arguments, and variables win over them.
        return env_settings, init_settings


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


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return _with_plain_keys(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise OperatorError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise OperatorError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise OperatorError(f"{path} is not valid TOML: {error}.") from None


def _with_plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    """Keys in lower case, as they come from variables, so that the two merge."""
    return {
        key.lower(): _with_plain_keys(value) if isinstance(value, dict) else value
        for key, value in table.items()
    }
