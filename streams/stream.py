"""Keeps the agent running: waits for the broker, rides out its outages, and reports a stall."""

import asyncio
import time

import structlog

from ..store.errors import OperatorError, describe
from ..store.log_budget import LogBudget
from ..store.settings import Names
from .agent import Agent, Offer, SetAside
from .metrics import note_lag
from .settings import KafkaSettings
from .topics import lag_by_partition
from .watchdog import Observation, StreamStalled, Watchdog

log = structlog.get_logger()

_RETRY_SECONDS = 1


class Stream:
    """Brings notification IDs from Kafka.

    `offer(id, finished)` must not block, and calls `finished()` once an outcome is durable.
    `set_aside(topic, partition, offset, digest, reason)` returns once that record is a dead letter.
    """

    def __init__(
        self, settings: KafkaSettings, names: Names, offer: Offer, set_aside: SetAside
    ) -> None:
        self._settings = settings
        self._names = names
        self._offer = offer
        self._set_aside = set_aside
        self._agent: Agent | None = None
        self._paused = False
        self._stopping = asyncio.Event()
        self._log_budget = LogBudget(lines_per_minute=3)
        self._available = True
        self._excused_until = 0.0
        # Longer than a rebalance that has to wait for a dead member.
        self._patience_seconds = 3 * settings.session_timeout_seconds + 5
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
        """Consume until `stop`, then commit and leave the group. May raise StreamStalled."""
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
        while True:
            if await self._ask_broker() is None:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            self._agent = agent = Agent(self._settings, self._names, self._offer, self._set_aside)
            agent.paused = self._paused
            agent.start()
            cause = describe(await self._watch(agent))
            await self._ask_broker()
            if time.monotonic() > self._excused_until:
                raise StreamStalled(f"its agent failed with {cause}")
            log.warning("stream.restarting", error=cause)
            await self._stop_agent()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _watch(self, agent: Agent) -> BaseException:
        """Return what made the agent fail."""
        watchdog = Watchdog(self._patience_seconds)
        while True:
            await asyncio.wait([agent.failure], timeout=self._check_seconds)
            if agent.failure.done():
                return agent.failure.result()
            lag = await self._ask_broker()
            if lag is None:
                watchdog.forgive()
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
            self._excused_until = time.monotonic() + self._patience_seconds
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
