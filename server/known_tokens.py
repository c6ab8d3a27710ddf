"""Looks tokens up, and remembers a good one for a second."""

import asyncio

from ..operations.tokens import Token, token_hash
from .calls import Calls

_REMEMBERED_SECONDS = 1


class KnownTokens:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._lookups: dict[bytes, asyncio.Task[Token | None]] = {}

    async def find(self, secret: str) -> Token | None:
        """None if it is unknown or revoked."""
        hashed = token_hash(secret)
        if hashed not in self._lookups:
            self._lookups[hashed] = asyncio.create_task(self._look_up(hashed))
        return await asyncio.shield(self._lookups[hashed])

    async def _look_up(self, hashed: bytes) -> Token | None:
        loop = asyncio.get_running_loop()
        began, row = loop.time(), None
        try:
            row = await self._calls.call("find_token", hash=hashed)
        finally:
            loop.call_at(began + (_REMEMBERED_SECONDS if row else 0), self._lookups.pop, hashed)
        return Token(**row) if row else None
