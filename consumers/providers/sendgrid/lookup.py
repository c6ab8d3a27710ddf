"""Finds mail in SendGrid's Email Logs.

A search takes only a time and a recipient, and has no pages. Our ID is in each result's detail.
"""

import heapq
from collections import OrderedDict
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import orjson

from ....outbox.model import MEGABYTE
from ..contract import ID_TAG, Proof, RequestFailed, Sought
from ..events import read_time
from ..http.adapter import Ask
from ..http.client import Request
from ..json_reading import as_object, as_text, objects_in
from .replies import request_id

MAX_RESULTS = 1000
MAX_DETAILS_FOR_A_MAIL = 10
_REMEMBERED_DETAILS = 20_000
# Covers the difference between the database's clock and SendGrid's, and the attempt itself.
_MARGIN = timedelta(minutes=2)


@dataclass(frozen=True, slots=True)
class _Entry:
    log_id: str
    request_id: str
    recipient: str
    created_at: datetime


@dataclass(frozen=True, slots=True)
class _Listing:
    entries: list[_Entry]
    is_complete: bool


class EmailLogs:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = url
        self._headers = headers
        # Our ID in each mail that was read. It never changes, so a later call reads other mail.
        self._known = OrderedDict[str, str | None]()

    async def proofs(self, sought: Sequence[Sought], ask: Ask) -> AsyncIterator[Proof]:
        """One search serves all the mail, unless the account sent too much for one."""
        if not sought:
            return
        missing = {mail.id for mail in sought}
        for theirs, ours in list(self._known.items()):
            if ours in missing:
                missing.remove(ours)
                yield Proof(ours, theirs)

        earliest = min(mail.started_at for mail in sought)
        listings: dict[str, _Listing] = {}
        for mail in sought:
            if mail.id not in missing:
                continue
            entries = await self._entries_for(mail, earliest, listings, ask)
            for entry in self._likeliest(mail, entries):
                ours = await self._read_detail(entry, ask)
                if ours in missing:
                    missing.remove(ours)
                    yield Proof(ours, entry.request_id)
                if ours == mail.id:
                    break

    async def _entries_for(
        self, mail: Sought, earliest: datetime, listings: dict[str, _Listing], ask: Ask
    ) -> list[_Entry]:
        entries: list[_Entry] = []
        for query in _ever_narrower_queries(mail, earliest):
            if query not in listings:
                listings[query] = await self._search(query, ask)
            entries += listings[query].entries
            if listings[query].is_complete:
                break
        return entries

    def _likeliest(self, mail: Sought, entries: list[_Entry]) -> list[_Entry]:
        unread = {
            entry.request_id: entry
            for entry in entries
            if entry.request_id not in self._known and _could_be(mail, entry)
        }
        return heapq.nsmallest(
            MAX_DETAILS_FOR_A_MAIL,
            unread.values(),
            key=lambda entry: abs(entry.created_at - mail.started_at),
        )

    async def _search(self, query: str, ask: Ask) -> _Listing:
        body = orjson.dumps({"query": query, "limit": MAX_RESULTS})
        answer = await ask(Request("POST", self._url, self._headers, body, 4 * MEGABYTE))
        records = objects_in(answer.get("messages"))
        entries = []
        for record in records:
            log_id = record.get("sg_message_id")
            created_at = read_time(record.get("sg_message_id_created_at"))
            if (theirs := request_id(log_id)) and created_at:
                recipient = as_text(record.get("to_email")).lower()
                entries.append(_Entry(str(log_id), theirs, recipient, created_at))
        return _Listing(entries, is_complete=len(records) < MAX_RESULTS)

    async def _read_detail(self, entry: _Entry, ask: Ask) -> str | None:
        url = f"{self._url}/{quote(entry.log_id, safe='')}"
        try:
            detail = await ask(Request("GET", url, self._headers))
        except RequestFailed as failure:
            # The search just worked, so a 404 is about this entry: listed, and not yet readable.
            if failure.result.reason == "wrong_endpoint":
                return None
            raise
        if not detail:
            return None
        ours = as_text(as_object(detail.get("custom_args")).get(ID_TAG)) or None
        self._known[entry.request_id] = ours
        if len(self._known) > _REMEMBERED_DETAILS:
            self._known.popitem(last=False)
        return ours


def _could_be(mail: Sought, entry: _Entry) -> bool:
    if not mail.recipients:
        return abs(entry.created_at - mail.started_at) <= _MARGIN
    # The attempt in doubt may have come long after the first.
    return entry.recipient in mail.recipients and entry.created_at >= mail.started_at - _MARGIN


def _ever_narrower_queries(mail: Sought, earliest: datetime) -> list[str]:
    everything = _created(">=", earliest - _MARGIN)
    since, until = mail.started_at - _MARGIN, mail.started_at + _MARGIN
    around = f"{_created('>=', since)} AND {_created('<=', until)}"
    # SendGrid does not say how a quote is escaped, so such an address stays out of the query.
    addresses = [one for one in mail.recipients if "'" not in one and "\\" not in one]
    if not addresses:
        return [everything, around]
    recipient = f"to_email = '{addresses[0]}'"
    return [everything, f"{recipient} AND {everything}", f"{recipient} AND {around}"]


def _created(operator: str, moment: datetime) -> str:
    return f'sg_message_id_created_at {operator} TIMESTAMP "{moment.astimezone(UTC):%FT%TZ}"'
