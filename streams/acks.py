"""Records finish in any order. Only the finished head of each partition is ever acknowledged."""

import asyncio
from collections import deque
from contextlib import suppress

MAX_OUTSTANDING = 4096

# Finished records queue up behind a slow one. They cost about 100 bytes each, so there is room
# for a whole lease at full speed before one slow send holds up the rest.
MAX_UNACKNOWLEDGED = 200_000


class Entry:
    __slots__ = ("_acks", "finished", "offset", "partition")

    def __init__(self, acks: "Acks", partition: int, offset: int) -> None:
        self._acks = acks
        self.partition = partition
        self.offset = offset
        self.finished = False

    def finish(self) -> None:
        if not self.finished:
            self.finished = True
            self._acks.on_finished(self.partition)


class Acks:
    def __init__(self) -> None:
        self.received = 0
        self.outstanding = 0
        # By partition, the offset to commit: every record before it is finished.
        self.acknowledged: dict[int, int] = {}
        self._unacknowledged = 0
        self._fifos: dict[int, deque[Entry]] = {}
        self._changed = asyncio.Event()

    @property
    def full(self) -> bool:
        return self.outstanding >= MAX_OUTSTANDING or self._unacknowledged >= MAX_UNACKNOWLEDGED

    def add(self, partition: int, offset: int) -> Entry:
        entry = Entry(self, partition, offset)
        if partition not in self._fifos:
            self._fifos[partition] = deque()
        self._fifos[partition].append(entry)
        self.received += 1
        self.outstanding += 1
        self._unacknowledged += 1
        return entry

    def on_finished(self, partition: int) -> None:
        self.outstanding -= 1
        fifo = self._fifos[partition]
        while fifo and fifo[0].finished:
            self.acknowledged[partition] = fifo.popleft().offset + 1
            self._unacknowledged -= 1
        self._changed.set()

    def drop(self) -> None:
        """Forget the partitions. A record of theirs that finishes later acknowledges nothing."""
        for fifo in self._fifos.values():
            for entry in fifo:
                entry.finished = True
        self._fifos.clear()
        self.acknowledged.clear()
        self.outstanding = self._unacknowledged = 0
        self._changed.set()

    async def wait_for_room(self) -> None:
        while self.full:
            await self._next_change()

    async def settle(self, seconds: float) -> None:
        """Give outstanding records this long to finish."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.outstanding:
                    await self._next_change()

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
