"""Compares three independent records: the application's, the provider's and sendonce's own.

Run it once the mail has had time to drain, because whatever is still open counts as stuck.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import orjson
import psycopg
from psycopg.types.json import set_json_loads

from .provider.client import LoggedRequest, SandboxProvider
from .provider.faults import Fault
from .starvation import Starvation
from .timelines import Event, Summaries, Summary
from .timing import Terms, find_early, find_over_budget, find_stale

_OPEN_STATES = ("queued", "attempting")
_ROWS_PER_FETCH = 10_000


class Application(NamedTuple):
    """Notification IDs, from the application's own tables."""

    committed: set[str]
    rolled_back: set[str]
    # Committed on a primary, and lost in a failover together with the application's own row.
    forgotten: Collection[str] = ()


class Announcements(NamedTuple):
    """The status events that the application's endpoint took."""

    # How many different ones, by `announcement`.
    taken: Mapping[str, int]
    # The stamps from which events are owed, and until which those of providers' reports are.
    since: float = 0
    until: float = math.inf


def announcement(mail: str, event_type: str, state_or_delivery: str | None) -> str:
    return f"{mail} {event_type} {state_or_delivery}"


class Copy(Protocol):
    """A row of a provider's ledger."""

    @property
    def id(self) -> str: ...
    @property
    def notification_id(self) -> str | None: ...
    @property
    def at(self) -> float: ...


class Provider(Protocol):
    def ledger(self) -> Sequence[Copy]: ...


class Status(NamedTuple):
    id: str
    state: str
    reason: str | None
    in_doubt: bool
    provider_message_id: str | None
    tenant: str = "default"
    delivery: str | None = None


@dataclass(frozen=True)
class Faults:
    """The IDs of the notifications that broke each promise."""

    # Committed, but unknown to sendonce, or called accepted though the provider lacks it.
    lost: set[str]
    # Accepted more often than once, plus once for each recorded acceptance of that risk. With
    # `Terms`, the operator's own record must agree with the timeline's.
    duplicated: set[str]
    # Sent under another idempotency key while it was in doubt, with no acceptance of that risk.
    # That is a fault even where the provider happens not to have taken the first request.
    regrouped: set[str]
    # Includes mail with no record at all: an application can die before it notes a rollback.
    sent_though_rolled_back: set[str]
    # These four are None, and not counted, when there are no `Terms` to judge them by.
    stale: set[str] | None
    early: set[str] | None
    over_budget: set[str] | None
    # For each time that a tenant was starved, as starvation.py defines it, its oldest mail.
    starved: set[str] | None
    # The application never got the event of a closing, or of the final delivery status.
    # None without `Announcements`.
    unannounced: set[str] | None
    stuck: set[str]
    # The final state does not follow from the timeline, or the other records contradict it. With
    # `Terms`, that includes mail closed as cancelled or expired though nobody asked for that.
    unexplained: set[str]

    def counts(self) -> dict[str, int]:
        return {name: len(ids) for name, ids in vars(self).items() if ids is not None}


@dataclass(frozen=True)
class Verdict:
    committed: int
    rolled_back: int
    accepted_by_provider: int
    states: Counter[str]
    reasons: Counter[str]
    in_doubt: int
    paths: Counter[str]  # By the `via` of each notification's first attempt.
    # By provider: how much mail was ever in doubt (`arose`), and what became of it.
    doubt: dict[str, Counter[str]]
    doubt_of_bad_neighbours: dict[str, Counter[str]]
    longest_passed_over: dict[str, int]  # Seconds, by tenant.
    faults: Faults

    @property
    def holds(self) -> bool:
        return not any(self.faults.counts().values())


def check(
    application: Application,
    database_url: str,
    *providers: Provider | SandboxProvider,
    terms: Terms | None = None,
    announcements: Announcements | None = None,
) -> Verdict:
    """Read the two views and the providers' records, and compare them with the application's."""
    with psycopg.connect(database_url) as connection:
        # Both views show one moment, and the ledger a later one: it holds all they call accepted.
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute(_sql("reading"))
        set_json_loads(orjson.loads, connection)
        statuses = list(map(Status._make, _rows(connection, "statuses")))
        events = map(Event._make, _rows(connection, "events"))
        ledger = [copy for provider in providers for copy in _copies(provider)]
        logs = [one.requests() for one in providers if isinstance(one, SandboxProvider)]
        return compare(application, ledger, statuses, events, terms, chain(*logs), announcements)


def compare(
    application: Application,
    ledger: Sequence[Copy],
    statuses: Iterable[Status],
    events: Iterable[Event],
    terms: Terms | None = None,
    requests: Iterable[LoggedRequest] = (),
    announcements: Announcements | None = None,
) -> Verdict:
    """Each notification's `events` are in the order they happened."""
    known = {status.id: status for status in statuses}
    requests = sorted(requests, key=lambda request: request.at)
    arrivals = chain(
        ((mail, request.at) for request in requests for mail in request.notification_ids),
        ((mail.notification_id, mail.at) for mail in ledger),
    )
    copies: dict[str, list[str]] = {}
    for mail in ledger:
        # Mailgun's ID is a Message-ID, of which sendonce records the part before the @-sign.
        copies.setdefault(mail.notification_id or mail.id, []).append(mail.id.partition("@")[0])
    starvation = Starvation(terms or Terms())
    read = Summaries(events, {mail: status.tenant for mail, status in known.items()}, starvation)
    summaries, starts = read.by_id, read.starts
    starved, longest_passed_over = starvation.judge()

    # An operator's resend is owed like the application's own mail.
    committed = application.committed | {
        mail for mail, summary in summaries.items() if summary.is_copy
    }
    called_accepted = {status.id for status in known.values() if status.state == "accepted"}
    stuck = {status.id for status in known.values() if status.state in _OPEN_STATES}
    faults = Faults(
        lost=(committed - known.keys()) | ((committed & called_accepted) - copies.keys()),
        duplicated={
            sent
            for sent, ids in copies.items()
            if len(ids) > 1 and len(ids) > 1 + _risks_accepted(sent, summaries[sent], terms)
        },
        regrouped={
            moved
            for moved, times in _changes_of_key(requests).items()
            if times > _risks_accepted(moved, summaries[moved], terms)
        },
        sent_though_rolled_back=copies.keys() - committed - set(application.forgotten),
        stale=find_stale(terms, starts, arrivals) if terms else None,
        early=find_early(terms, starts) if terms else None,
        over_budget=find_over_budget(terms, starts) if terms else None,
        starved=starved if terms else None,
        unannounced=_find_unannounced(announcements, known, summaries) if announcements else None,
        stuck=stuck,
        unexplained={
            mail
            for mail, status in known.items()
            if mail not in stuck
            and (
                mail not in committed
                or not _is_explained(status, summaries[mail], copies.get(mail, []))
                or (terms and _is_withdrawn_unasked(status, terms))
            )
        },
    )
    doubted = [status for mail, status in known.items() if summaries[mail].doubted_at_provider]
    bad = terms.bad_neighbours if terms else ()
    return Verdict(
        committed=len(committed),
        # A key that was rolled back and then used again has one ID, and is owed its mail.
        rolled_back=len(application.rolled_back - committed),
        accepted_by_provider=len(ledger),
        states=Counter(status.state for status in known.values()),
        reasons=Counter(status.reason for status in known.values() if status.reason),
        in_doubt=sum(status.in_doubt for status in known.values()),
        paths=Counter(summary.first_path for summary in summaries.values() if summary.first_path),
        doubt=_count_doubt((one for one in doubted if one.tenant not in bad), summaries, copies),
        doubt_of_bad_neighbours=_count_doubt(
            (one for one in doubted if one.tenant in bad), summaries, copies
        ),
        longest_passed_over=longest_passed_over,
        faults=faults,
    )


def _count_doubt(
    doubted: Iterable[Status], summaries: Mapping[str, Summary], sent: Collection[str]
) -> dict[str, Counter[str]]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for status in doubted:
        summary = summaries[status.id]
        end = _end_of_doubt(status, summary)
        counts[summary.doubted_at_provider or ""].update(
            ["arose", end, *(["left_but_sent"] if end == "left" and status.id in sent else [])]
        )
    return dict(sorted(counts.items()))


def _end_of_doubt(status: Status, summary: Summary) -> str:
    """The kind of proof, `repeat`, `withdrawn`, or `left` for a person."""
    if status.state == "accepted" and status.reason is None:
        return summary.proof or "repeat"
    if status.state in ("cancelled", "expired"):
        return "withdrawn"
    # A repeat can also show that the provider never took the mail.
    return "left" if status.in_doubt or status.reason == "marked_sent" else "repeat"


def _find_unannounced(
    announcements: Announcements, known: Mapping[str, Status], summaries: Mapping[str, Summary]
) -> set[str]:
    taken, since, until = announcements

    def lacks_an_event(status: Status, summary: Summary) -> bool:
        owed = [
            announcement(status.id, "message.closed", state)
            for state, stamp in summary.closings
            if stamp >= since
        ]
        if summary.reported_at is not None and since <= summary.reported_at <= until:
            owed.append(announcement(status.id, "delivery.reported", status.delivery))
        return any(taken.get(one, 0) < owed.count(one) for one in owed)

    return {mail for mail, status in known.items() if lacks_an_event(status, summaries[mail])}


def _risks_accepted(mail: str, summary: Summary, terms: Terms | None) -> int:
    if terms:
        return min(summary.risks_accepted, terms.risks_accepted.get(mail, 0))
    return summary.risks_accepted


def _changes_of_key(requests: Iterable[LoggedRequest]) -> Counter[str]:
    """How often each mail left a key under which its sender could not know the outcome.

    A provider takes one body under a key, so a 200 tells the outcome of every mail under it.
    """
    changes: Counter[str] = Counter()
    in_doubt_under: dict[str, str] = {}
    answered: set[str | None] = {None}
    for request in requests:
        key = request.idempotency_key
        if key is not None and key in answered:
            continue
        for mail in request.notification_ids:
            earlier = in_doubt_under.get(mail)
            if earlier != key and earlier not in answered:
                changes[mail] += 1
                del in_doubt_under[mail]
        if request.status == 200 and request.fault != Fault.NO_ID:
            answered.add(key)
        elif key and (request.status is None or not 400 <= request.status < 500):
            in_doubt_under |= dict.fromkeys(request.notification_ids, key)
    return changes


def _is_withdrawn_unasked(status: Status, terms: Terms) -> bool:
    match status.state:
        case "cancelled":
            return status.id not in terms.cancelled_at
        case "expired":
            return status.id not in terms.expires_at and status.id not in terms.denied_at
        case _:
            return False


def _is_explained(status: Status, summary: Summary, provider_ids: list[str]) -> bool:
    if not summary.enqueued or summary.ending != (status.state, status.reason, status.in_doubt):
        return False
    attempted = summary.first_path is not None or summary.is_restored
    if status.state == "accepted":
        return attempted and status.provider_message_id in provider_ids
    # Mail that the provider has may end otherwise only by admitting the doubt.
    return not provider_ids or (attempted and status.in_doubt)


def _copies(provider: Provider | SandboxProvider) -> Sequence[Copy]:
    return provider.copies() if isinstance(provider, SandboxProvider) else provider.ledger()


def _rows(connection: psycopg.Connection, query: str) -> Iterator[tuple[Any, ...]]:
    """Postgres works on the next rows while the caller reads these."""
    with connection.cursor(name=query) as cursor, ThreadPoolExecutor(1) as beside:
        rows = cursor.execute(_sql(query)).fetchmany(_ROWS_PER_FETCH)
        while rows:
            coming = beside.submit(cursor.fetchmany, _ROWS_PER_FETCH)
            yield from rows
            rows = coming.result()


def _sql(name: str) -> bytes:
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_bytes()
