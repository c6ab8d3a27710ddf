"""Faust's aiokafka driver, changed where it would lose a record, crash or waste time.

- It commits the offsets in `Acks`. Faust's own arithmetic jumps unfinished records, stalls on
  gaps in the log, and forgets finished ones in a rebalance.
- A failed commit is tried again. Faust would crash.
- All records of a fetch reach the agent as one event. Faust starts four tasks for each record,
  and its stream costs a third of what all the rest of a delivery does.
- A fetch waits only briefly for new records. aiokafka has one open with a broker at a time, so one
  for idle partitions keeps a partition with a backlog waiting, and Faust lets it take 1.5 s.

Only this file uses private names of Faust and aiokafka, and tests/streams/test_libraries.py
has a test for each:

- Faust's `_new_consumer_thread` gives the consumer a thread that cannot hold up an exit.
- Faust's `_consumer` reaches aiokafka's consumer.
- aiokafka's `_coordinator` tells whether the worker is in its group, and has the group's errors.
- aiokafka's `_fetcher` has a fetch's wait in `_fetch_max_wait_ms`. Faust has no setting for it.
- aiokafka's `_client` closes the sockets when aiokafka's own `stop` fails.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from faust.transport.drivers import aiokafka as faust_driver
from faust.types import TP, AppT, Message
from mode import Service
from mode.threads import WorkerThread

from .acks import Acks

_COMMIT_SECONDS = 2
_FETCH_WAIT_MS = 100
_GROUP_CHECK_SECONDS = 1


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
    Worker = _DaemonThread
    group_failed = False

    @property
    def kafka(self) -> AIOKafkaConsumer:
        """None until the thread has started."""
        return cast(AIOKafkaConsumer, self._consumer)

    @property
    def group(self) -> Any:
        """aiokafka has no public way to ask whether a consumer is a member of its group."""
        return self.kafka and self.kafka._coordinator

    @property
    def in_group(self) -> bool:
        group = self.group
        is_member = group and group.coordinator_id is not None and group.generation > 0
        return bool(is_member) and not self.group_failed

    async def on_start(self) -> None:
        await super().on_start()
        cast(Any, self.kafka._fetcher)._fetch_max_wait_ms = _FETCH_WAIT_MS

    @Service.task
    async def watch_group(self) -> None:
        """aiokafka parks on a group error until someone asks for it, and Faust never does."""
        try:
            while not self.should_stop:
                self.group.check_errors()
                await self.sleep(_GROUP_CHECK_SECONDS)
        except Exception as error:
            self.log.error("The consumer group failed: %r", error)
            self.group_failed = True

    async def commit(self, offsets: Mapping[TP, int]) -> bool:
        return await self.call_thread(self._try_to_commit, offsets)

    async def _try_to_commit(self, offsets: Mapping[TP, int]) -> bool:
        try:
            async with asyncio.timeout(_COMMIT_SECONDS):
                await self.kafka.commit(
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
            await self.kafka._client.close()

    def on_crash(self, msg: str, *fmt: Any, **kwargs: Any) -> None:
        """The crash is logged. mode would also print it, past the log's filters."""


class Consumer(faust_driver.Consumer):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.acks = Acks()
        self.commits_failing = False

    @property
    def in_group(self) -> bool:
        return self.thread.in_group

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        acknowledged = self.acks.acknowledged
        offsets = {
            tp: acknowledged[tp.partition]
            for tp in (self.assignment() if acknowledged else ())
            if tp.partition in acknowledged
        }
        self.commits_failing = bool(offsets) and not await self.thread.commit(offsets)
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
        self.thread = _ConsumerThread(self, loop=self.loop, beacon=self.beacon)
        return self.thread


class Fetched(Message):
    """Stands for the records of one fetch, which are all of one generation of the group."""

    __slots__ = ("records",)

    def __init__(self, records: list[Message]) -> None:
        first = records[0]
        super().__init__(
            first.topic,
            first.partition,
            first.offset,
            first.timestamp,
            first.timestamp_type,
            headers=None,
            key=None,
            value=None,
            checksum=None,
            generation_id=first.generation_id,
        )
        self.records = records


class Fetcher(Service):
    def __init__(self, app: AppT, **options: Any) -> None:
        self.app = app
        super().__init__(**options)

    @Service.task
    async def fetch(self) -> None:
        consumer = cast(Consumer, self.app.consumer)
        while not (self.should_stop or consumer.should_stop):
            # A fetch is never cancelled: it could take records after a seek, and lose them.
            batch = [message async for _, message in consumer.getmany(timeout=1.0)]
            if batch:
                # A rebalance cuts this short, and then seeks back to the committed offsets.
                await consumer.wait_first(
                    consumer.callback(Fetched(batch)), consumer.suspend_flow.wait()
                )
            else:
                await asyncio.sleep(0)


class Transport(faust_driver.Transport):
    Consumer = Consumer
    Fetcher = Fetcher
