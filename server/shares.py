"""Shares something scarce out by tenant."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from .problems import try_later

# Each holds a connection, and those are bounded too.
_WAITING_FOR_A_TENANT = 100


class _Share(asyncio.Semaphore):
    waiting = 0


class Shares:
    """A tenant first waits for its own share, so only that many of its requests queue for all."""

    def __init__(self, what: str, *, in_all: int, for_a_tenant: int, seconds: float) -> None:
        self._what, self._for_a_tenant, self._seconds = what, for_a_tenant, seconds
        self._places = asyncio.Semaphore(in_all)
        self._shares = WeakValueDictionary[str, _Share]()

    @asynccontextmanager
    async def place(self, tenant: str) -> AsyncIterator[None]:
        """Raises the problem `busy` after waiting `seconds`, or at once if too many wait."""
        share = self._shares.setdefault(tenant, _Share(self._for_a_tenant))
        busy = try_later(503, "busy", f"Too many {self._what} are under way.", 5)
        if share.waiting >= _WAITING_FOR_A_TENANT:
            raise busy
        async with AsyncExitStack() as held:
            share.waiting += 1
            try:
                async with asyncio.timeout(self._seconds):
                    await held.enter_async_context(share)
                    await held.enter_async_context(self._places)
            except TimeoutError:
                raise busy from None
            finally:
                share.waiting -= 1
            yield
