"""The one script that installs or upgrades the schema, put together from the SQL files."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from .queries import named_queries, read_sql

_MIGRATIONS = Path(__file__).with_name("migrations")
# Each list is in the order of its dependencies.
_TABLES = (
    "settings",
    "tokens",
    "mail",
    "contents",
    "deliveries",
    "pacing",
    "upkeep",
    "setbacks",
    "requests",
)
_ROUTINES = (
    "schema/guards",
    "schema/views",
    "schema/upgrade",
    "schema/joins",
    "mail/hashing",
    "mail/refs",
    "mail/email_shape",
    "mail/templates",
    "mail/validate",
    "mail/close",
    "mail/withdrawing",
    "mail/rescheduling",
    "mail/last_check",
    "mail/receipts",
    "mail/enqueue",
    "mail/public",
    "mail/result",
    "mail/workers",
    "mail/overdue",
    "limits/budgets",
    "limits/queues",
    "limits/pauses",
    "limits/probes",
    "limits/routes",
    "limits/checks",
    "limits/failures",
    "limits/order",
    "limits/requests",
    "limits/turns",
    "admin/waits",
    "mail/recipient_limits",
    "mail/meters",
    "mail/recipients",
    "mail/start",
    "mail/batches",
    "mail/answers",
    "mail/new_mail",
    "mail/claim",
    "admin/suppressions",
    "mail/deliveries",
    "mail/recipient_results",
    "mail/pause_reports",
    "mail/record",
    "mail/search",
    "admin/suspects",
    "admin/setbacks",
    "mail/witness",
    "mail/sweep",
    "mail/contents",
    "mail/worker_calls",
    "admin/configuring",
    "admin/decisions",
    "admin/resending",
    "admin/templates",
    "admin/retention",
    "admin/retention_objects",
    "admin/erasure",
    "admin/finding",
    "admin/tokens",
    "mail/exact_address",
    "mail/public_recipients",
    "mail/events",
    "mail/submitting",
    "mail/request_keys",
    "mail/submitted",
    "mail/stream_probe",
    "schema/planning",
)
_PATIENCE_SECONDS = 120

GRANTS = named_queries(__file__, "schema/roles")
_VERSIONS = sorted(folder.name for folder in _MIGRATIONS.glob("[0-9][0-9][0-9][0-9]"))
VERSION = _VERSIONS[-1]


def install_script(namespace: str | None = None, patience: float = _PATIENCE_SECONDS) -> str:
    """One statement, to run outside a transaction. `patience` is for open transactions."""
    basics, routines = _joined(["schema/basics"]), _joined(_ROUTINES)
    in_place = re.findall(r"^CREATE OR REPLACE FUNCTION (\w+)", basics + routines, re.MULTILINE)
    values = {
        "namespace": _quoted(namespace) if namespace else "NULL",
        "patience": f"'{patience} seconds'",
        "version": f"'{VERSION}'",
        "release": f"'{release()}'",
        "before_0002": _quoted((_MIGRATIONS / "0002_before.sql").read_text(encoding="utf-8")),
        "after_0002": _quoted((_MIGRATIONS / "0002_after.sql").read_text(encoding="utf-8")),
        "replaced_in_place": "'{" + ",".join(in_place) + "}'",
        "basics": _quoted(basics),
        "tables": _quoted(_joined(f"schema/tables/{name}" for name in _TABLES)),
        # No database is older than the first.
        "migrations": _rows((version, migration(version)) for version in _VERSIONS[1:]),
        "routines": _quoted(routines),
        "duties": _rows(GRANTS.items()),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda found: values[found[1]], read_sql(__file__, "install"))


@cache
def release() -> str:
    """Names the schema that this code works on. Any change to its SQL gives another name."""
    sources = VERSION + _joined(["schema/basics", *_ROUTINES])
    return hashlib.sha256(sources.encode()).hexdigest()[:16]


def migration(version: str) -> str:
    """A migration is a folder of files, which run in the order of their names."""
    files = sorted((_MIGRATIONS / version).glob("*.sql"))
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def _joined(names: Iterable[str]) -> str:
    return "\n".join(read_sql(__file__, name) for name in names)


def _quoted(text: str) -> str:
    return f"$text${text}$text$"


def _rows(pairs: Iterable[tuple[str, str]]) -> str:
    return ",\n".join(f"('{name}', {_quoted(script)})" for name, script in pairs)
