"""What open mail is waiting for, and whether it is late."""

import shlex
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from ...store.connection import Connection
from ...store.queries import named_queries
from .causes import CAUSES, CREDENTIAL_FIXES, SERVICES, Nature, Scope

_QUERIES = named_queries(__file__, "waits")

# By priority, counted from when the mail first could have gone.
LATE_SECONDS = {"high": 60, "normal": 600, "low": 6 * 3600}
PLACES = ("new", "scheduled", "waiting_for_budget", "attempting")

# A row of waits.sql: mail that is alike.
Kind = dict[str, Any]


@dataclass(frozen=True)
class Wait:
    """One cause in one scope, and the mail that waits for it."""

    cause: str
    scope: Scope
    name: str | None
    provider: str | None
    reason: str | None
    what: str
    fix: str
    count: int = 0
    in_doubt: int = 0
    failed_often: int = 0
    # Whose mail it is, if it is all one tenant's.
    tenant: str | None = None
    # The longest wait, and that of each priority that is late.
    seconds: float | None = None
    late: dict[str, float] = field(default_factory=dict)
    # A chosen limit has held mail for so long that it would otherwise be late.
    is_long: bool = False
    until: datetime | None = None


@dataclass(frozen=True)
class Route:
    """Of some tenants, of the defaults ('*') or of a policy."""

    tenants: list[str]
    policy: str | None
    providers: list[str]
    # Those that a running worker has, and those of them that are not paused.
    running: list[str]
    usable: list[str]


def waiting_for(connection: Connection, notification_id: UUID | str) -> Wait | None:
    """None for mail that is closed."""
    with connection.transaction():
        connection.execute(_QUERIES["without_jit"])
        kinds = connection.execute(_QUERIES["one"], {"id": notification_id}).fetchall()
    return next(iter(waits_of(kinds)), None)


def read_open_mail(connection: Connection) -> list[Kind]:
    return connection.execute(_QUERIES["all"]).fetchall()


def read_routes(connection: Connection) -> list[Route]:
    return [Route(**row) for row in connection.execute(_QUERIES["routes"])]


def waits_of(kinds: list[Kind]) -> list[Wait]:
    """The late come first, and then the largest."""
    alike: dict[tuple[str, str | None, str | None], list[Kind]] = defaultdict(list)
    for kind in kinds:
        alike[_subject(kind)].append(kind)
    waits = [_wait(*subject, members) for subject, members in alike.items()]
    return sorted(waits, key=lambda wait: (not wait.late, -wait.count))


def backlog_of(kinds: list[Kind]) -> dict[str, Any]:
    """Mail is actionable when it is due, and neither a pause nor its tenant's limits hold it."""
    places = {place: sum(k["count"] for k in kinds if k["place"] == place) for place in PLACES}
    actionable = [kind for kind in kinds if kind["actionable"]]
    ages = _longest(actionable, "actionable_seconds")
    due = [kind["seconds"] for kind in kinds if kind["place"] == "waiting_for_budget"]
    return {
        "queued": sum(places.values()) - places["attempting"],
        **places,
        "actionable": sum(kind["actionable"] for kind in actionable),
        "oldest_actionable_seconds": max(ages.values(), default=None),
        "oldest_actionable_by_priority": dict.fromkeys(LATE_SECONDS) | ages,
        "oldest_waiting_seconds": max(due, default=None),
    }


def described(
    cause: str, name: str | None = None, provider: str | None = None, reason: str | None = None
) -> Wait:
    """A cause in words, with no mail."""
    known = CAUSES[cause]
    fix = CREDENTIAL_FIXES.get(reason or "", known.fix) if cause == "credential" else known.fix
    words = {"provider": provider or "a default provider", "reason": reason}
    what = known.what.format(name=name, **words)
    fix = fix.format(name=_for_a_shell(name or ""), **words)
    return Wait(cause, known.scope, name, provider, reason, what, fix)


def _subject(kind: Kind) -> tuple[str, str | None, str | None]:
    """The cause, the name of its scope, and the provider if it has a part in it."""
    cause, provider = kind["cause"], kind["provider"]
    if cause == "no_provider" and provider and kind["has_default_route"]:
        return "default_route", None, provider
    match CAUSES[cause].scope:
        case "tenant":
            return cause, kind["tenant"], provider if cause == "no_provider" else None
        case "domain":
            return cause, kind["sender_domain"], provider
        case "provider" | "credential":
            return cause, provider, provider
        case _:
            return cause, None, None


def _wait(cause: str, name: str | None, provider: str | None, kinds: list[Kind]) -> Wait:
    nature = CAUSES[cause].nature
    oldest = max(kinds, key=lambda kind: kind["seconds"])
    tenant = oldest["tenant"] if len({kind["tenant"] for kind in kinds}) == 1 else None
    too_long = {
        priority: seconds
        for priority, seconds in _longest(kinds, "seconds").items()
        if seconds > LATE_SECONDS[priority] and nature is not Nature.HARMLESS
    }
    wait = replace(
        described(cause, name, provider, oldest["reason"]),
        count=sum(kind["count"] for kind in kinds),
        in_doubt=sum(kind["count"] for kind in kinds if kind["in_doubt"]),
        failed_often=sum(kind["failed_often"] for kind in kinds),
        tenant=tenant,
        seconds=None if cause == "scheduled" else oldest["seconds"],
        late={
            priority: seconds
            for priority, seconds in too_long.items()
            if priority == "high" or nature is not Nature.CHOSEN
        },
        is_long=bool(too_long),
        until=min((kind["until"] for kind in kinds if kind["until"]), default=None),
    )
    if cause in SERVICES and tenant:
        return replace(wait, scope="tenant", name=tenant, what=f"{wait.what} for {tenant}")
    return wait


def _longest(kinds: list[Kind], column: str) -> dict[str, float]:
    """By priority."""
    return {kind["priority"]: kind[column] for kind in sorted(kinds, key=lambda k: k[column])}


def _for_a_shell(name: str) -> str:
    """A backtick would end the command where a page shows it."""
    return shlex.quote(name) if name.isprintable() and "`" not in name else "NAME"
