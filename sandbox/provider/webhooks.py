"""Holds, releases and posts the events about accepted mail."""

import asyncio
import random
from collections import Counter
from collections.abc import Iterable

import aiohttp
from pydantic import BaseModel, ConfigDict, Field

from .ledger import Accepted
from .options import Options
from .service import Event, Service

_PAUSES_BEFORE_TRIES = (0, 1, 5, 30)
_AT_ONCE = 64


class Release(BaseModel):
    model_config = ConfigDict(extra="forbid")

    copies: int = Field(default=1, ge=1, le=100)
    shuffle_seed: int | None = None


class Webhooks:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.counts = Counter(held=0, pending=0, acknowledged=0, given_up=0)
        self._held: list[Event] = []
        self._tasks: set[asyncio.Task[None]] = set()

    def request_subscription(self, options: Options) -> None:
        event = self._service.subscription_request()
        if options.webhook_url is None or options.event_queue:
            raise ValueError("A subscription needs webhook_url, and no event_queue.")
        self._begin([event], options)

    def tell_of(self, mail: Accepted, options: Options) -> None:
        if options.webhook_url is None and not options.event_queue:
            return
        if options.webhook_senders and mail.sender not in options.webhook_senders:
            return
        events = list(self._service.events(mail, options))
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

    def _begin(self, events: list[Event], options: Options) -> None:
        self.counts["pending"] += len(events)
        task = asyncio.create_task(self._send_all(events, options))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _send_all(self, events: list[Event], options: Options) -> None:
        await asyncio.sleep(options.webhook_delay)
        size = self._service.events_in_a_post
        groups = [events[start : start + size] for start in range(0, len(events), size)]
        queue, senders = iter(groups), range(min(_AT_ONCE, len(groups)))
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(15)) as session:
            await asyncio.gather(*(self._send_each(session, queue, options) for _ in senders))

    async def _send_each(
        self, session: aiohttp.ClientSession, groups: Iterable[list[Event]], options: Options
    ) -> None:
        for events in groups:
            taken = await self._is_taken(session, events, options)
            self.counts["acknowledged" if taken else "given_up"] += len(events)
            self.counts["pending"] -= len(events)

    async def _is_taken(
        self, session: aiohttp.ClientSession, events: list[Event], options: Options
    ) -> bool:
        for pause in _PAUSES_BEFORE_TRIES:
            await asyncio.sleep(pause)
            post = self._service.post(events, options)
            if options.event_queue:
                self._service.enqueue(post)
                return True
            headers = {"content-type": "application/json", **post.headers}
            try:
                async with session.post(
                    options.webhook_url or "",
                    data=post.body,
                    headers=headers,
                    allow_redirects=False,
                ) as reply:
                    if 200 <= reply.status < 300:
                        return True
            except (aiohttp.ClientError, TimeoutError):
                continue
        return False
