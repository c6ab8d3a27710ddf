"""Removes stored objects in two steps, so that a race with an upload or enqueue loses nothing."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from ...outbox.attachments import LEAVING, AttachmentStore
from ...store.database import Database
from ...store.queries import named_queries

_ROUND = named_queries(__file__, "retention")["object_round"]
_OURS = re.compile(rf"(?P<leaving>{LEAVING}/)?(?P<path>[0-9a-f]{{32}}/[0-9a-f]{{64}})")
_CHUNK = 100


class ObjectRetention:
    def __init__(self, database: Database, store: AttachmentStore, period: timedelta) -> None:
        self._database = database
        self._store = store
        self._period = period

    async def make_round(self) -> None:
        """Go through the store's listing, unless some worker has within the hour."""
        now = await self._step("begin", [])
        if now is None:
            return
        cutoff = datetime.fromtimestamp(now, UTC) - self._period
        async for chunk in self._store.objects.list(chunk_size=_CHUNK):
            old: list[str] = []
            leaving: list[str] = []
            for found in chunk:
                ours = _OURS.fullmatch(found["path"])
                if ours and ours["leaving"]:
                    leaving.append(ours["path"])
                elif ours and found["last_modified"] <= cutoff:
                    old.append(ours["path"])
            await self._delete(leaving)
            await self._move_aside(old, cutoff)
        await self._step("end", [])

    async def _move_aside(self, paths: list[str], cutoff: datetime) -> None:
        objects = self._store.objects
        for path in await self._step("leave", paths):
            with suppress(FileNotFoundError):
                # It may have been uploaded again since it was listed.
                if (await objects.head_async(path))["last_modified"] <= cutoff:
                    await objects.rename_async(path, f"{LEAVING}/{path}")

    async def _delete(self, paths: list[str]) -> None:
        # One by one, so that each verdict is fresh when it is carried out.
        for path in paths:
            if await self._step("expire", [path]):
                with suppress(FileNotFoundError):
                    await self._store.objects.delete_async(f"{LEAVING}/{path}")
                await self._step("forget", [path])

    async def _step(self, step: str, paths: list[str]) -> Any:
        return await self._database.call(_ROUND, {"step": step, "paths": paths})
