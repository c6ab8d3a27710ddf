"""Keeps an agent running: waits for the broker, rides out its outages, and ends a stall."""

import asyncio
import time
from typing import TYPE_CHECKING

import structlog

from ..store.errors import OperatorError, describe
from ..store.log_budget import LogBudget
from ..store.settings import Names
from .agent import Agent, Offer, SetAside
from .metrics import note_lag
from .settings import KafkaSettings
from .topics import lag_by_partition
from .watchdog import Observation, StreamStalled, Watchdog

if TYPE_CHECKING:
    from ..consumers.tracing import Spans

log = structlog.get_logger()

_RETRY_SECONDS = 1
_LONGEST_REST_SECONDS = 60


class Stream:
    """Brings notification IDs from Kafka.

    `offer(id, finished)` must not block, and calls `finished()` once an outcome is durable.
    `set_aside(topic, partition, offset, digest, reason)` returns once that record is a dead letter.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        names: Names,
        offer: Offer,
        set_aside: SetAside,
        spans: "Spans | None" = None,
    ) -> None:
        self._settings = settings
        self._names = names
        self._offer = offer
        self._set_aside = set_aside
        self._spans = spans
        self._agent: Agent | None = None
        self._paused = False
        self._stopping = asyncio.Event()
        self._log_budget = LogBudget(lines_per_minute=3)
        self._available = True
        # Longer than a rebalance that has to wait for a dead member.
        self._stall_seconds = 3 * settings.session_timeout_seconds + 5
        self._check_seconds = settings.session_timeout_seconds / 3

    @property
    def joined(self) -> bool:
        return self._agent is not None and self._agent.joined

    def pause_intake(self) -> None:
        """Offer no more records, for good. Those already offered are still committed."""
        self._paused = True
        if self._agent:
            self._agent.paused = True

    def stop(self) -> None:
        self.pause_intake()
        self._stopping.set()

    async def run(self) -> None:
        """Consume until `stop`, then commit and leave the group. No fault of Kafka's ends it."""
        consuming = asyncio.create_task(self._keep_consuming())
        stopping = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([consuming, stopping], return_when=asyncio.FIRST_COMPLETED)
            if consuming.done():
                consuming.result()
        finally:
            consuming.cancel()
            stopping.cancel()
            await self._stop_agent()

    async def _keep_consuming(self) -> None:
        """It never gives up: the worker would end with it, and so would the sweep."""
        rest = _RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                cause = describe(await self._consume())
            except StreamStalled as stall:
                cause = str(stall)
            except Exception as error:
                cause = describe(error)
            log.warning("stream.restarting", error=cause)
            await self._stop_agent()
            # Each new agent makes the whole group rebalance, so one that keeps failing slows down.
            if time.monotonic() - began > 2 * self._stall_seconds:
                rest = _RETRY_SECONDS
            await asyncio.sleep(rest)
            rest = min(2 * rest, _LONGEST_REST_SECONDS)

    async def _consume(self) -> BaseException:
        while await self._ask_broker() is None:  # noqa: ASYNC110
            await asyncio.sleep(_RETRY_SECONDS)
        agent = Agent(self._settings, self._names, self._offer, self._set_aside, self._spans)
        self._agent = agent
        agent.paused = self._paused
        agent.start()
        return await self._watch(agent)

    async def _watch(self, agent: Agent) -> BaseException:
        """Return what made the agent fail, or raise StreamStalled."""
        watchdog = Watchdog(self._stall_seconds)
        while True:
            await asyncio.wait([agent.failure], timeout=self._check_seconds)
            if agent.failure.done():
                return agent.failure.result()
            lag = await self._ask_broker()
            if lag is None:
                watchdog.reset()
                continue
            watchdog.check(
                Observation(
                    at=time.monotonic(),
                    joined=agent.joined,
                    commits_failing=agent.driver.commits_failing,
                    received=agent.acks.received,
                    busy=agent.paused or agent.acks.outstanding > 0,
                    lag=sum(lag.get(partition, 0) for partition in agent.partitions),
                )
            )

    async def _ask_broker(self) -> dict[int, int] | None:
        """The lag by partition, or None while the broker, the login or the topic is at fault.

        It uses a client of its own, so that it cannot share the agent's trouble.
        """
        try:
            lag = await asyncio.to_thread(lag_by_partition, self._settings, self._names)
        except OperatorError as problem:
            note_lag(None)
            self._available = False
            if self._log_budget.allows(str(problem)):
                log.warning("stream.waiting", problem=str(problem))
            return None
        note_lag(lag)
        if not self._available:
            self._available = True
            log.info("stream.broker_available")
        return lag

    async def _stop_agent(self) -> None:
        if self._agent:
            await self._agent.stop()
            self._agent = None
