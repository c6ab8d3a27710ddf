"""Turns many small database steps into one, with no timer: it takes whatever is ready."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from ..store.errors import cannot_pass

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class GroupCommit(Generic[Item, Answer]):
    def __init__(
        self, commit: Callable[[list[Item]], Awaitable[Answer]], most: int = sys.maxsize
    ) -> None:
        self._commit = commit
        self._most = most
        self._items: list[Item] = []
        self._waiters: list[asyncio.Future[Answer]] = []
        self._runner: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Answer]:
        """Resolves to the answer, or the error, of the commit that carried the item."""
        waiter = asyncio.get_running_loop().create_future()
        self._items.append(item)
        self._waiters.append(waiter)
        if self._runner is None:
            self._runner = asyncio.create_task(self._run())
        return waiter

    def abandon(self) -> None:
        if self._runner is not None:
            self._runner.cancel()

    async def _run(self) -> None:
        while self._items:
            items, waiters = self._items[: self._most], self._waiters[: self._most]
            del self._items[: self._most], self._waiters[: self._most]
            await self._commit_or_split(items, waiters)
        self._runner = None

    async def _commit_or_split(
        self, items: list[Item], waiters: list[asyncio.Future[Answer]]
    ) -> None:
        """An item that the database will never take fails alone."""
        try:
            answer = await self._commit(items)
        except Exception as error:
            if cannot_pass(error) and (half := len(items) // 2):
                await self._commit_or_split(items[:half], waiters[:half])
                await self._commit_or_split(items[half:], waiters[half:])
                return
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_exception(error)
        else:
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(answer)
