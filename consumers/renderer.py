"""A worker's two render processes: all mail has a short first try, and slow mail a second."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import structlog

from ..outbox.model import MEGABYTE
from ..store.log_budget import LogBudget
from .mail.templates.limits import LIMITS, Limits
from .mail.templates.process import Job, RendererUnavailable, Rendering, RenderProcess
from .shares import Shares

log = structlog.get_logger()

# How long one mail can hold up the quick mail of others. Exceeding these quarantines nothing.
_FIRST_TRY = Limits(compile_seconds=0.5, render_seconds=0.1, megabytes=20)
# After this many in a row, a tenant gets no first tries until one of its mails is quick.
_MOST_OVERRUNS = 3
_LARGEST_GROUP = 256
_CHARACTERS_A_GROUP = MEGABYTE
# On the wall clock, for a child that is stopped or gets no CPU. Its mail is not blamed.
_LONGEST_SILENCE_SECONDS = 30
# Of second tries that outlasted their mail's lease.
_MOST_KEPT = 8
_SECONDS_KEPT = 600


class Renderer:
    def __init__(self) -> None:
        self._first = _SharedProcess(_FIRST_TRY, _LARGEST_GROUP, _try_group)
        self._second = _SharedProcess(LIMITS, 1, lambda process, jobs: [process.render(jobs[0])])
        # For each tenant, the jobs that overran since its last quick one.
        self._overruns: dict[str, set[int]] = {}
        self._kept: dict[tuple[str, Job], asyncio.Future[Rendering]] = {}

    async def render(self, tenant: str, job: Job) -> dict[str, str]:
        """Raises Unsendable, Busy or Unreachable."""
        if self._gets_first_try(tenant, job):
            rendering = await self._first.shares.submit(tenant, job)
            if not (rendering.over_limit or rendering.crashed):
                self._overruns.pop(tenant, None)
                return rendering.result()
            self._overruns.setdefault(tenant, set()).add(_mark(job))
        rendering = await self._second_try(tenant, job)
        if rendering.parts and rendering.seconds < _FIRST_TRY.render_seconds:
            self._overruns.pop(tenant, None)
        return rendering.result()

    async def close(self) -> None:
        await self._first.close()
        await self._second.close()

    async def _second_try(self, tenant: str, job: Job) -> Rendering:
        """It goes on if its mail cannot wait. Or a lease too short for it would repeat for ever."""
        answer = self._kept.pop((tenant, job), None) or self._second.shares.submit(tenant, job)
        try:
            return await asyncio.shield(answer)
        except asyncio.CancelledError:
            self._keep((tenant, job), answer)
            raise

    def _keep(self, key: tuple[str, Job], answer: asyncio.Future[Rendering]) -> None:
        def forget_failure(_: object) -> None:
            if answer.cancelled() or answer.exception():
                self._kept.pop(key, None)

        answer.add_done_callback(forget_failure)
        self._kept[key] = answer
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        asyncio.get_running_loop().call_later(_SECONDS_KEPT, self._kept.pop, key, None)

    def _gets_first_try(self, tenant: str, job: Job) -> bool:
        overruns = self._overruns.get(tenant)
        if overruns and (len(overruns) >= _MOST_OVERRUNS or _mark(job) in overruns):
            return False
        return _characters(job) <= _CHARACTERS_A_GROUP


class _SharedProcess:
    def __init__(
        self,
        limits: Limits,
        group: int,
        render: Callable[[RenderProcess, list[Job]], list[Rendering]],
    ) -> None:
        self._process = process = RenderProcess(limits)
        self._render = render
        self._thread = ThreadPoolExecutor(1, "renderer")
        self._log_budget = LogBudget(lines_per_minute=1)
        self.shares = Shares(self._serve, places=1, group=group, clock=lambda: process.cpu_seconds)

    async def close(self) -> None:
        await self.shares.close()
        self._process.kill()
        await asyncio.wrap_future(self._thread.submit(self._process.close))

    async def _serve(self, jobs: list[Job]) -> list[Rendering]:
        loop = asyncio.get_running_loop()
        watchdog = loop.call_later(_LONGEST_SILENCE_SECONDS, self._process.kill)
        try:
            return await loop.run_in_executor(self._thread, self._render, self._process, jobs)
        except RendererUnavailable as error:
            if self._log_budget.allows("unavailable"):
                log.error("renderer.unavailable", error=str(error))
            raise
        finally:
            watchdog.cancel()


def _try_group(process: RenderProcess, jobs: list[Job]) -> list[Rendering]:
    """The child holds a whole group in its memory. Sources that jobs share are sent once."""
    seen: set[int] = set()
    characters = 0
    for count, job in enumerate(jobs):
        characters += len(job.data or "") if id(job.sources) in seen else _characters(job)
        seen.add(id(job.sources))
        if count and characters > _CHARACTERS_A_GROUP:
            return process.render_some(jobs[:count])
    return process.render_some(jobs)


def _characters(job: Job) -> int:
    return len(job.data or "") + job.sources.characters


def _mark(job: Job) -> int:
    """Recognises a mail that comes back after waiting for its second try."""
    return hash(job)
