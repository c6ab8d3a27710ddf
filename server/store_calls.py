"""Calls to the attachment store, which may hang, kept from holding up anything else."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TypeVar

import structlog
from obstore.exceptions import BaseError

from ..consumers.stored_files import StoreUnreachable
from ..store.errors import describe
from ..store.log_budget import LogBudget
from .shares import Shares

log = structlog.get_logger()

T = TypeVar("T")


class StoreCalls:
    """A call cannot be stopped. When its caller gives up, it keeps its place until it ends."""

    def __init__(self, what: str, *, in_all: int, for_a_tenant: int, seconds: float) -> None:
        self._shares = Shares(what, in_all=in_all, for_a_tenant=for_a_tenant, seconds=seconds)
        self._seconds = seconds
        self._running: set[asyncio.Task[object]] = set()
        self._log_budget = LogBudget(lines_per_minute=5)

    async def run(
        self, tenant: str, call: Callable[[], Awaitable[T]], held: AsyncExitStack | None = None
    ) -> T:
        """The call takes over what is `held`, such as the place of a body that it keeps alive."""
        held = held or AsyncExitStack()
        await held.enter_async_context(self._shares.place(tenant))
        running = asyncio.create_task(_holding(held.pop_all(), call))
        self._running.add(running)
        running.add_done_callback(self._forget)
        try:
            await asyncio.wait([running], timeout=self._seconds)
            if not running.done():
                raise TimeoutError
            return running.result()
        except (OSError, BaseError) as error:
            if self._log_budget.allows(describe(error)):
                log.error("attachment_store.unreachable", error=describe(error))
            raise StoreUnreachable from None

    def _forget(self, ended: asyncio.Task[object]) -> None:
        self._running.remove(ended)
        if not ended.cancelled():
            # Or asyncio would log the error of a call that nobody waits for.
            ended.exception()


async def _holding(held: AsyncExitStack, call: Callable[[], Awaitable[T]]) -> T:
    async with held:
        return await call()
