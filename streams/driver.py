"""Faust's aiokafka driver, changed where it would lose a record, crash or waste time.

- It commits the offsets in `Acks`. Faust's own arithmetic jumps unfinished records, stalls on
  gaps in the log, and forgets finished ones in a rebalance.
- A failed commit is tried again. Faust would crash.
- Records reach the agent by the batch. Faust starts four tasks for each.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.transport.drivers import aiokafka as faust_driver
from faust.types import TP, Message
from mode import ServiceT
from mode.threads import WorkerThread

from .acks import Acks

_COMMIT_SECONDS = 2


class _DaemonThread(WorkerThread):
    """A broker that does not answer must not keep the process from exiting."""

    def start(self) -> None:
        self.daemon = True
        super().start()

    def run(self) -> None:
        # The app gets the error as its crash reason. Python would print it as well.
        with suppress(Exception):
            super().run()


class _ConsumerThread(faust_driver.AIOKafkaConsumerThread):
    logger = faust_driver.logger
    Worker = _DaemonThread

    @property
    def in_group(self) -> bool:
        """aiokafka parks on a group error until someone asks for it, and Faust never does."""
        group: Any = self._consumer and self._consumer._coordinator
        return bool(
            group
            and group.coordinator_id is not None
            and group.generation > 0
            and group._pending_exception is None
            and not group._coordination_task.done()
        )

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        try:
            async with asyncio.timeout(_COMMIT_SECONDS):
                await self._ensure_consumer().commit(
                    {TopicPartition(*partition): offset for partition, offset in offsets.items()}
                )
        except (KafkaError, TimeoutError) as error:
            self.log.error("Cannot commit offsets: %r", error)
            return False
        return True

    async def on_thread_stop(self) -> None:
        try:
            await super().on_thread_stop()
        except asyncio.CancelledError:
            # aiokafka trips over a fetch that it cancelled itself, and leaves its sockets open.
            await self._ensure_consumer()._client.close()

    def on_crash(self, msg: str, *fmt: Any, **kwargs: Any) -> None:
        """The crash is logged. mode would also print it, past the log's filters."""


class Consumer(faust_driver.Consumer):
    logger = faust_driver.logger

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.acks = Acks()
        self.commits_failing = False

    @property
    def in_group(self) -> bool:
        return isinstance(self._thread, _ConsumerThread) and self._thread.in_group

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        acknowledged = self.acks.acknowledged
        offsets = {
            tp: acknowledged[tp.partition]
            for tp in (self.assignment() if acknowledged else ())
            if tp.partition in acknowledged
        }
        self.commits_failing = bool(offsets) and not await self._commit(offsets)
        if self.commits_failing:
            return False
        for tp, offset in offsets.items():
            if acknowledged.get(tp.partition) == offset:
                del acknowledged[tp.partition]
        return True

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        # Faust leaves a worker with no partitions fetching, ahead of its seek to the commits.
        self.stop_flow()
        await super().on_partitions_revoked(revoked)

    def on_buffer_full(self, tp: TP) -> None:
        """A full queue blocks the fetcher. Pausing partitions as well would cost naps of 1 s."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """The watchdog does this. Faust's check needs its monitor, and only logs."""

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: ServiceT) -> None:
        while not (self.should_stop or fetcher.should_stop):
            # A fetch is never cancelled: it could take records after a seek, and lose them.
            batch = [message async for _, message in self.getmany(timeout=1.0)]
            if batch:
                # A rebalance cuts this short, and then seeks back to the committed offsets.
                await self.wait_first(self._hand_over(batch), self.suspend_flow.wait())
            else:
                await asyncio.sleep(0)

    async def _hand_over(self, batch: list[Message]) -> None:
        for message in batch:
            await self.callback(message)


class Transport(faust_driver.Transport):
    Consumer = Consumer
