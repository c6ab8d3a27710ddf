"""Works out what a file asks for, what it leaves out included, and how that differs from today."""

import json
import math
import re
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ...store.errors import OperatorError
from .tenants import DEFAULTS

# Settings by name and then by key. None is the default, and inf is no limit.
Tables = dict[str, dict[str, Any]]
# The tables of each section: tenants, policies and providers.
Configuration = dict[str, Tables]

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


@dataclass(frozen=True, slots=True)
class Wanted:
    values: dict[str, Any]
    written_keys: set[str]  # Those whose values stand in the file.


@dataclass(frozen=True, slots=True)
class Change:
    section: str
    name: str
    key: str
    before: Any
    after: Any
    left_out: bool  # It resets a setting only because the file is silent about it.


def key_path(*keys: str) -> str:
    """As TOML writes it: `tenants."*".rate`."""
    return ".".join(
        key if _BARE_KEY.fullmatch(key) else json.dumps(key, ensure_ascii=False) for key in keys
    )


def complete(
    written: Configuration, stored: Configuration, shipped_policies: Tables
) -> dict[str, dict[str, Wanted]]:
    tenants = _with_resets(written["tenants"], stored["tenants"])
    # The defaults have nothing to fall back on.
    for key in ("rate", "daily_cap"):
        if tenants[DEFAULTS].values[key] is None:
            tenants[DEFAULTS].values[key] = math.inf
    return {
        "tenants": tenants,
        "policies": _with_inherited(written["policies"], stored["policies"], shipped_policies),
        "providers": _with_resets(written["providers"], stored["providers"]),
    }


def compare(stored: Configuration, wanted: dict[str, dict[str, Wanted]]) -> list[Change]:
    changes = []
    for section, tables in wanted.items():
        for name, table in tables.items():
            today = stored[section].get(name, {})
            for key, after in table.values.items():
                if after != today.get(key):
                    left_out = key in today and key not in table.written_keys
                    changes.append(Change(section, name, key, today.get(key), after, left_out))
    return changes


def _with_resets(written: Tables, stored: Tables) -> dict[str, Wanted]:
    wanted = {}
    for name in written | stored:
        table = written.get(name, {})
        wanted[name] = Wanted(dict.fromkeys(stored.get(name, {})) | table, set(table))
    return wanted


def _with_inherited(written: Tables, stored: Tables, shipped: Tables) -> dict[str, Wanted]:
    """A policy takes what it leaves out from its base, as the file has that, or else as stored."""
    bases = {
        name: table.get("from", "default")
        for name, table in written.items()
        if "from" in table or name not in shipped
    }
    known = {name: Wanted(values, set()) for name, values in stored.items()}
    for name in _bases_first(written, bases):
        base = known.get(bases[name]) if name in bases else Wanted(shipped[name], set())
        if base is None:
            raise OperatorError(
                f"{key_path('policies', name, 'from')}: No policy is named '{bases[name]}'. "
                f"There are: {', '.join(sorted(stored | written))}."
            )
        own = {key: value for key, value in written[name].items() if key != "from"}
        if "recipient_limit" in own and own["recipient_limit"] is None:
            own["per"] = None
        known[name] = Wanted(base.values | own, base.written_keys | set(own))
    return {name: known[name] for name in written}


def _bases_first(written: Tables, bases: dict[str, str]) -> list[str]:
    graph = {name: [bases[name]] if name in bases else [] for name in written}
    try:
        return [name for name in TopologicalSorter(graph).static_order() if name in written]
    except CycleError as error:
        circle = error.args[1][::-1]
        raise OperatorError(
            f"{key_path('policies', circle[0], 'from')}: A policy cannot start from itself "
            f"({' from '.join(circle)})."
        ) from None
