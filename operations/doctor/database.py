"""The schema, and whether each role may do its duty."""

import re
from collections.abc import Iterator

from ...store import schema
from ...store.connection import Connection
from ...store.queries import named_queries
from ...store.settings import DUTIES, Duty, Names
from .findings import Finding, failure, ok, skipped, warning

QUERIES = named_queries(__file__, "doctor")

_PRIVILEGES = {"SCHEMA": "USAGE", "TABLES": "SELECT", "ROUTINES": "EXECUTE"}
_MOST_NAMED = 4


def check_schema(connection: Connection, names: Names) -> Iterator[Finding]:
    schema.require_installed(connection, names.namespace)
    yield ok("schema", "It is up to date, and stamped with this namespace.")


def check_grants(connection: Connection, names: Names) -> Iterator[Finding]:
    [login] = connection.execute(QUERIES["login"])
    if not connection.execute(schema.QUERIES["schema_exists"]).fetchall()[0]["found"]:
        yield skipped("grants", "the schema")
        return
    problems = [found for duty in DUTIES for found in _check_role(connection, names, duty)]
    problems += check_login(connection, names, "worker", login["name"])
    yield from problems or [ok("grants", "This login and the roles have what they need.")]


def check_login(connection: Connection, names: Names, duty: Duty, login: str) -> Iterator[Finding]:
    if lacking := _lacking(connection, names, duty, login):
        fix = f'Run GRANT {names.role(duty)} TO "{login}"; and `sendonce setup` as the owner.'
        yield failure("grants", f"The login {login} lacks {lacking}.", fix)


def _check_role(connection: Connection, names: Names, duty: Duty) -> Iterator[Finding]:
    role = names.role(duty)
    rerun = "`sendonce setup` as the schema's owner."
    if not connection.execute(QUERIES["role"], {"role": role}).fetchone():
        fix = f"Run CREATE ROLE {role} NOLOGIN; then {rerun}"
        yield warning("grants", f"There is no role {role}.", fix)
    elif lacking := _lacking(connection, names, duty, role):
        yield failure("grants", f"The role {role} lacks {lacking}.", f"Run {rerun}")


def _lacking(connection: Connection, names: Names, duty: Duty, role: str) -> str:
    """What `setup` grants for a duty and the role does not hold, in words."""
    script = schema.grants_sql(names, duty).as_string()
    granted, revoked = (
        " ".join(re.findall(rf"^{verb} [^;]*", script, re.MULTILINE))
        for verb in ("GRANT", "REVOKE")
    )

    def is_wanted(kind: str, name: str) -> bool:
        named = re.compile(rf"{re.escape(name)}\b")
        is_granted = f"ALL {kind}" in granted or named.search(granted)
        return kind == "SCHEMA" or bool(is_granted and not named.search(revoked))

    lacking = [
        f"{_PRIVILEGES[row['kind']]} on {row['name']}"
        for row in connection.execute(QUERIES["privileges"], {"role": role})
        if not row["held"] and is_wanted(row["kind"], row["name"])
    ]
    more = len(lacking) - _MOST_NAMED
    return ", ".join(lacking[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
