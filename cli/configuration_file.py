"""Reads and writes the TOML file of `sendonce apply`."""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from typing import Any

import psycopg
import typer

from ..consumers.settings import DeliverySettings
from ..operations.configuration.applying import stored_names
from ..operations.configuration.changes import Configuration, key_path
from ..operations.configuration.providers import known_provider, parse_route
from ..operations.text_files import parse_toml, read_text
from ..operations.typed import trimmed
from ..store.connection import Connection
from ..store.errors import OperatorError
from .configuration_values import POLICY_KEYS, PROVIDER_KEYS, TENANT_KEYS, Parsers

_MOST_BYTES = 10_000_000
# Each policy that changes takes a place in Postgres's table of locks, which others need too.
_MOST_POLICIES = 1000
# Left out, these would follow the policy `default`.
_UNSET_IN_A_POLICY = {"recipient_limit": "unlimited", "route": "default"}
_UNITS = {"d": timedelta(days=1), "h": timedelta(hours=1), "m": timedelta(minutes=1)}


def read_file(path: Path, connection: Connection, settings: DeliverySettings) -> Configuration:
    """What the file says, checked, under the names that the database uses."""
    route = cache(partial(parse_route, connection, settings))
    sections: dict[str, Parsers] = {
        "tenants": TENANT_KEYS | {"route": route},
        "policies": POLICY_KEYS | {"route": route, "from": partial(_parse_base, connection)},
        "providers": PROVIDER_KEYS,
    }
    # [Tenants.a] and [tenants.b] are two sections to TOML, and one here.
    found: dict[str, list[tuple[str, Any]]] = {section: [] for section in sections}
    for typed, tables in parse_toml(read_text(path, _MOST_BYTES), path).items():
        found[_known_key(typed, tables, sections)] += _require_table(tables, typed).items()
    if len(found["policies"]) > _MOST_POLICIES:
        raise OperatorError(f"policies: A file can have at most {_MOST_POLICIES:,}.")

    written: Configuration = {}
    for section, tables in found.items():
        typed_names = [typed for typed, _ in tables]
        names = _names(connection, settings, section, typed_names)
        _refuse_repeats(names, typed_names, section)
        written[section] = {
            name: _read_table(table, sections[section], section, typed)
            for name, (typed, table) in zip(names, tables, strict=True)
        }
    if not any(written.values()):
        raise OperatorError(
            f"{path} names no tenant, policy or provider. `sendonce export` prints today's."
        )
    return written


def as_toml(configuration: Configuration) -> str:
    paragraphs = []
    for section, tables in configuration.items():
        for name, table in tables.items():
            unset = _UNSET_IN_A_POLICY if section == "policies" else {}
            values = {key: unset.get(key) if one is None else one for key, one in table.items()}
            lines = [
                # JSON's strings, numbers and lists are also TOML's.
                f"{key} = {json.dumps(as_written(value))}\n"
                for key, value in values.items()
                if value is not None
            ]
            if lines:
                paragraphs.append(f"[{key_path(section, name)}]\n{''.join(lines)}")
    return "\n".join(paragraphs)


def as_written(value: Any) -> Any:
    """A stored value as the file has it, with nothing rounded."""
    match value:
        case math.inf:
            return "unlimited"
        case float() if value.is_integer():
            return int(value)
        case timedelta():
            for unit, length in _UNITS.items():
                if not value % length:
                    return f"{value // length}{unit}"
            return f"{Decimal(str(value.total_seconds())).normalize():f}s"
        case _:
            return value


def _names(
    connection: Connection, settings: DeliverySettings, section: str, typed: list[str]
) -> list[str]:
    if section != "providers":
        return stored_names(connection, section, typed)
    names = []
    for name in typed:
        with _errors_at(section, name):
            names.append(known_provider(connection, settings, name))
    return names


def _parse_base(connection: Connection, text: str) -> str:
    try:
        [name] = stored_names(connection, "policies", [text])
    except psycopg.errors.InvalidParameterValue:
        raise OperatorError("Write the name of a policy.") from None
    return name


def _read_table(table: Any, parsers: Parsers, *place: str) -> dict[str, Any]:
    table = _require_table(table, *place)
    keys = [_known_key(typed, value, parsers, *place) for typed, value in table.items()]
    _refuse_repeats(keys, table, *place)
    values = {}
    for key, value in zip(keys, table.values(), strict=True):
        with _errors_at(*place, key):
            parts = value if key == "route" and isinstance(value, list) else [value]
            if any(isinstance(part, list | dict) for part in parts):
                raise OperatorError("Write a number, or words in quotes.")
            # A value is read as the option of the same name reads its text.
            values[key] = parsers[key](",".join(map(str, parts)))
    return values


def _require_table(value: Any, *place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise OperatorError(f"{key_path(*place)}: Put settings in a table, [{place[0]}.NAME].")
    return value


def _known_key(typed: str, value: Any, known: Collection[str], *place: str) -> str:
    key = re.sub(r"[-\s]+", "_", trimmed(typed).lower())
    if key not in known:
        is_part_of_a_name = place and isinstance(value, dict)
        advice = (
            "A name with a dot needs quotes" if is_part_of_a_name else f"Use {', '.join(known)}"
        )
        raise OperatorError(f"{key_path(*place, typed)}: There is no such key. {advice}.")
    return key


def _refuse_repeats(plain: list[str], typed: Iterable[str], *place: str) -> None:
    """Two spellings of one name would hide one another."""
    typed_as: dict[str, str] = {}
    for name, spelling in zip(plain, typed, strict=True):
        if name in typed_as:
            first = key_path(*place, typed_as[name])
            raise OperatorError(f"{key_path(*place, spelling)}: It repeats {first}. Keep one.")
        typed_as[name] = spelling


@contextmanager
def _errors_at(*place: str) -> Iterator[None]:
    try:
        yield
    except typer.BadParameter as error:
        raise OperatorError(f"{key_path(*place)}: {error.message.capitalize()}.") from None
    except OperatorError as error:
        raise OperatorError(f"{key_path(*place)}: {error}") from None
