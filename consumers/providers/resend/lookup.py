"""Finds mail at Resend, which cannot search by tag.

Its list runs from the newest mail to the oldest and has no tags. So the list is read once for all
sought mail, and each entry with a sought recipient is then retrieved.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote, urlencode

from ....outbox.model import MEGABYTE
from ..contract import ID_TAG, Proof, RequestFailed, Sought
from ..events import plain_id, read_time
from ..http.adapter import Ask
from ..http.client import Request
from ..json_reading import as_text, objects_in
from .request import MAX_BODY_BYTES

MAX_PAGES = 100
RETRIEVALS_PER_MAIL = 3
SPARE_RETRIEVALS = 50
# For the two clocks, and for the time that an attempt takes.
SLACK = timedelta(minutes=5)

_PAGE_SIZE = 100
_MAX_PAGE_BYTES = 4 * MEGABYTE


@dataclass(frozen=True, slots=True)
class _Entry:
    id: str
    created_at: datetime
    to: list[str]


class Lookup:
    def __init__(
        self, sought: Sequence[Sought], ask: Ask, base_url: str, headers: Mapping[str, str]
    ) -> None:
        self._ask = ask
        self._url = f"{base_url}/emails"
        self._headers = headers
        self._missing = {mail.id: mail for mail in sought}
        self._retrievals_left = SPARE_RETRIEVALS + RETRIEVALS_PER_MAIL * len(sought)
        self._erased = [mail for mail in sought if not mail.recipients]
        self._by_recipient: defaultdict[str, list[Sought]] = defaultdict(list)
        for mail in sought:
            for address in mail.recipients:
                self._by_recipient[address].append(mail)

    async def proofs(self) -> AsyncIterator[Proof]:
        async for entry in self._candidates():
            self._retrievals_left -= 1
            for notification_id in await self._ids_in(entry):
                if self._missing.pop(notification_id, None):
                    yield Proof(notification_id, entry.id)
            if not self._missing or not self._retrievals_left:
                return

    async def _candidates(self) -> AsyncIterator[_Entry]:
        """Entries from the time of a first attempt come first. A retry may have made the others."""
        later: list[_Entry] = []
        async for entry in self._entries():
            if (distance := self._time_from_an_attempt(entry)) is None:
                continue
            if distance <= SLACK:
                yield entry
            else:
                later.append(entry)
        for entry in reversed(later):
            if self._time_from_an_attempt(entry) is not None:
                yield entry

    def _time_from_an_attempt(self, entry: _Entry) -> timedelta | None:
        """From the nearest first attempt of missing mail that the entry could be, if any."""
        addressed = [mail for address in entry.to for mail in self._by_recipient.get(address, ())]
        # With no recipient to go by, only the time is left.
        erased = [mail for mail in self._erased if entry.created_at <= mail.started_at + SLACK]
        distances = (
            abs(entry.created_at - mail.started_at)
            for mail in (*addressed, *erased)
            if mail.id in self._missing and entry.created_at >= mail.started_at - SLACK
        )
        return min(distances, default=None)

    async def _entries(self) -> AsyncIterator[_Entry]:
        query = {"limit": str(_PAGE_SIZE)}
        for _ in range(MAX_PAGES if self._missing else 0):
            page = await self._get(f"?{urlencode(query)}", _MAX_PAGE_BYTES)
            entries = list(filter(None, map(_read_entry, objects_in(page.get("data")))))
            for entry in entries:
                yield entry
            earliest = min(mail.started_at for mail in self._missing.values()) - SLACK
            if not (page.get("has_more") and entries) or entries[-1].created_at < earliest:
                return
            query["after"] = entries[-1].id

    async def _ids_in(self, entry: _Entry) -> list[str]:
        try:
            # The answer holds the mail's bodies.
            mail = await self._get(f"/{quote(entry.id, safe='')}", MAX_BODY_BYTES)
        except RequestFailed as failure:
            if failure.result.reason == "wrong_endpoint":  # A 404: it was listed, and is gone.
                return []
            raise
        tags = objects_in(mail.get("tags"))
        return [as_text(tag.get("value")) for tag in tags if tag.get("name") == ID_TAG]

    async def _get(self, suffix: str, most_bytes: int) -> dict[str, Any]:
        return await self._ask(
            Request("GET", self._url + suffix, self._headers, max_reply_bytes=most_bytes)
        )


def _read_entry(listed: dict[str, Any]) -> _Entry | None:
    entry_id, created_at = plain_id(listed.get("id")), read_time(listed.get("created_at"))
    if entry_id is None or created_at is None:
        return None
    to = given if isinstance(given := listed.get("to"), list) else [given]
    addresses = [as_text(mailbox).rpartition("<")[2].strip("> ").lower() for mailbox in to]
    return _Entry(entry_id, created_at, addresses)
