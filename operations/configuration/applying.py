"""Makes tenants, policies and providers' rates match a file, all or nothing."""

from dataclasses import dataclass
from typing import Any

import psycopg

from ...store.connection import Connection
from ...store.errors import OperatorError
from ...store.queries import named_queries
from ..decision import Decision
from .changes import Change, Configuration, Tables, compare, complete, key_path
from .policies import set_policy
from .providers import set_providers
from .tenants import set_tenants

_QUERIES = named_queries(__file__, "configuration")

# For each rule between a policy's columns: the key to name, and what to say.
_POLICY_RULES = {
    "backoff_is_within_its_maximum": ("backoff", "It must not be longer than max_backoff."),
    "recipient_limit_has_a_window": ("per", "Give both recipient_limit and per, or neither."),
}


@dataclass(frozen=True)
class Outcome:
    applied: bool
    changes: list[Change]
    kept_policies: list[str]  # Those that the file does not name. Applications may still use them.


def apply_configuration(
    connection: Connection,
    written: Configuration,
    decision: Decision,
    *,
    prune: bool,
    dry_run: bool,
) -> Outcome:
    """Without `prune`, changes nothing if it would reset a setting that the file leaves out.

    A dry run makes the changes and rolls them back, so that it meets every check.
    """
    with connection.transaction(force_rollback=dry_run):
        stored = read_configuration(connection)
        wanted = complete(written, stored, _read_tables(connection, "policies", shipped=True))
        changes = compare(stored, wanted)
        is_allowed = prune or not any(change.left_out for change in changes)
        if is_allowed:
            for policy in _changed(changes, "policies"):
                _set_policy(connection, policy, wanted["policies"][policy].values, decision)
            set_tenants(connection, _changed(changes, "tenants"), decision)
            set_providers(connection, _changed(changes, "providers"), decision)
    kept = [policy for policy in stored["policies"] if policy not in written["policies"]]
    return Outcome(is_allowed and not dry_run, changes, kept)


def read_configuration(connection: Connection) -> Configuration:
    """Waits for any apply that is under way, and holds off the next until the transaction ends."""
    with connection.transaction():
        connection.execute(_QUERIES["take_turn"])
        return {
            "tenants": _read_tables(connection, "tenants"),
            "policies": _read_tables(connection, "policies", shipped=False),
            "providers": _read_tables(connection, "providers"),
        }


def stored_names(connection: Connection, section: str, names: list[str]) -> list[str]:
    """The names of tenants or of policies as they are stored. Refuses any that cannot be one."""
    parameters = {
        "section": section,
        # Postgres takes no NUL, and refuses it by name once it is another control character.
        "names": [name.replace("\0", "\1") for name in names],
        "fields": [f"{key_path(section, name)}: The name" for name in names],
    }
    return [row["name"] for row in connection.execute(_QUERIES["stored_names"], parameters)]


def _read_tables(connection: Connection, section: str, **parameters: bool) -> Tables:
    rows = connection.execute(_QUERIES[section], parameters).fetchall()
    return {row.pop("name"): row for row in rows}


def _changed(changes: list[Change], section: str) -> Tables:
    tables: Tables = {}
    for change in changes:
        if change.section == section:
            tables.setdefault(change.name, {})[change.key] = change.after
    return tables


def _set_policy(
    connection: Connection, policy: str, values: dict[str, Any], decision: Decision
) -> None:
    columns = dict(values)
    columns["recipient_window"] = columns.pop("per")
    try:
        set_policy(connection, policy, columns, decision)
    except psycopg.errors.CheckViolation as error:
        key, advice = _POLICY_RULES[str(error.diag.constraint_name)]
        raise OperatorError(f"{key_path('policies', policy, key)}: {advice}") from None
