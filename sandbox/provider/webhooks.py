"""Signed events about accepted mail, one for each recipient, as Resend sends them."""

import asyncio
import random
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import aiohttp
import orjson
from pydantic import BaseModel, ConfigDict, Field

from ...outbox.access import signature, signing_key
from .ledger import Accepted
from .options import Options
from .validation import ID_TAG

# What happens after any `email.sent`, for each fate: event types, and for a bounce its type.
_STORIES = {
    "delivered": [("delivered", None)],
    "delayed": [("delivery_delayed", None), ("delivered", None)],
    "bounced": [("bounced", "Permanent")],
    "soft_bounced": [("delivery_delayed", None), ("bounced", "Transient")],
    "complained": [("delivered", None), ("complained", None)],
    "failed": [("failed", None)],
    "suppressed": [("suppressed", None)],
}
# The causes of the two fates in which nothing is sent.
_UNSENT = {
    "failed": {"reason": "reached_daily_quota"},
    "suppressed": {"type": "OnAccountSuppressionList", "message": "The address is on the list."},
}
_PAUSES_BEFORE_TRIES = (0, 1, 5, 30)
_AT_ONCE = 64


class Release(BaseModel):
    model_config = ConfigDict(extra="forbid")

    copies: int = Field(default=1, ge=1, le=100)
    shuffle_seed: int | None = None


@dataclass(frozen=True, slots=True)
class _Event:
    id: str
    body: bytes


class Webhooks:
    def __init__(self) -> None:
        self.counts = Counter(held=0, pending=0, acknowledged=0, given_up=0)
        self._held: list[_Event] = []
        self._tasks: set[asyncio.Task[None]] = set()

    def tell_of(self, mail: Accepted, recipients: list[str], options: Options) -> None:
        if options.webhook_url is None:
            return
        events = [event for one in recipients for event in _events(mail, one, options)]
        if options.hold_webhooks:
            self._held += events
            self.counts["held"] = len(self._held)
        else:
            self._begin(events, options)

    def release(self, release: Release, options: Options) -> None:
        events, self._held = self._held * release.copies, []
        self.counts["held"] = 0
        if release.shuffle_seed is not None:
            random.Random(release.shuffle_seed).shuffle(events)
        self._begin(events, options)

    def abandon(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _begin(self, events: list[_Event], options: Options) -> None:
        self.counts["pending"] += len(events)
        task = asyncio.create_task(self._send_all(events, options))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _send_all(self, events: list[_Event], options: Options) -> None:
        await asyncio.sleep(options.webhook_delay)
        queue, senders = iter(events), range(min(_AT_ONCE, len(events)))
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(15)) as session:
            await asyncio.gather(*(self._send_each(session, queue, options) for _ in senders))

    async def _send_each(
        self, session: aiohttp.ClientSession, events: Iterable[_Event], options: Options
    ) -> None:
        for event in events:
            taken = await _is_taken(session, event, options)
            self.counts["acknowledged" if taken else "given_up"] += 1
            self.counts["pending"] -= 1


async def _is_taken(session: aiohttp.ClientSession, event: _Event, options: Options) -> bool:
    key = signing_key(options.webhook_secret)
    for pause in _PAUSES_BEFORE_TRIES:
        await asyncio.sleep(pause)
        timestamp = str(int(time.time()))
        headers = {
            "content-type": "application/json",
            "svix-id": event.id,
            "svix-timestamp": timestamp,
            "svix-signature": signature(key, event.id, timestamp, event.body),
        }
        try:
            async with session.post(
                options.webhook_url or "", data=event.body, headers=headers, allow_redirects=False
            ) as reply:
                if 200 <= reply.status < 300:
                    return True
        except (aiohttp.ClientError, TimeoutError):
            continue
    return False


def _events(mail: Accepted, recipient: str, options: Options) -> Iterator[_Event]:
    # Like Resend's test addresses, bounced@ and bounced+label@ choose their own fate.
    named = recipient.lower().partition("@")[0].partition("+")[0]
    fates = {address.lower(): fate for address, fate in options.fates.items()}
    fate = fates.get(recipient.lower(), named)
    story = _STORIES.get(fate, _STORIES["delivered"])
    for kind, bounce in story if fate in _UNSENT else [("sent", None), *story]:
        data: dict[str, Any] = {
            "email_id": mail.id,
            "created_at": datetime.fromtimestamp(mail.at, UTC),
            "from": mail.sender,
            "to": [recipient],
            "subject": mail.subject,
        }
        if mail.notification_id:
            data["tags"] = {ID_TAG: mail.notification_id}
        if kind in _UNSENT:
            data[kind] = _UNSENT[kind]
        if bounce:
            prose = f"The server of {recipient} refused the mail."
            data["bounce"] = {"type": bounce, "subType": "General", "message": prose}
        event = {"type": f"email.{kind}", "created_at": datetime.now(UTC), "data": data}
        yield _Event(f"msg_{uuid.uuid4().hex}", orjson.dumps(event, option=orjson.OPT_UTC_Z))
