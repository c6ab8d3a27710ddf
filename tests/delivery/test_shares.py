"""Who gets a place at a slow resource, on a clock that only the test moves."""

import asyncio

import pytest

from sendonce.consumers import shares
from sendonce.consumers.shares import Busy, Shares, Unreachable


class Resource:
    """A job is its tenant's name, and lasts until the test ends it."""

    def __init__(self, places):
        self.now = 0.0
        self.calls = []
        self.shares = Shares(self.serve, places, clock=lambda: self.now)

    async def serve(self, jobs):
        call = jobs[0], asyncio.get_running_loop().create_future()
        self.calls.append(call)
        return [await call[1]]

    def holders(self):
        return [tenant for tenant, _ in self.calls]

    async def submit(self, tenant, count=1):
        answers = [self.shares.submit(tenant, tenant) for _ in range(count)]
        await settle()
        return answers

    async def end(self, tenant, after=0.0, error=None):
        self.now += after
        _, answer = self.calls.pop(self.holders().index(tenant))
        answer.set_exception(error) if error else answer.set_result(None)
        await settle()

    async def get_to_know(self, tenant, seconds):
        await self.submit(tenant)
        await self.end(tenant, after=seconds)


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


@pytest.fixture(autouse=True)
def endless_patience_on_the_wall_clock(monkeypatch):
    monkeypatch.setattr(shares, "time", type("Still", (), {"monotonic": lambda: 0.0}))


def test_slow_tenants_leave_places_to_a_quick_one():
    async def scenario():
        resource = Resource(places=16)
        slow = [f"slow-{number}" for number in range(30)]
        for tenant in slow:
            await resource.get_to_know(tenant, seconds=3)
        await resource.get_to_know("quick", seconds=0.01)
        for tenant in slow:
            await resource.submit(tenant, 1)
        assert len(resource.calls) == 12

        await resource.submit("quick", 5)
        await resource.submit("new", 5)
        assert resource.holders()[12:] == ["quick", "quick", "new"]

    asyncio.run(scenario())


def test_a_free_place_goes_to_the_tenant_that_has_used_the_least():
    async def scenario():
        resource = Resource(places=1)
        await resource.submit("heavy", 2)
        await resource.submit("light", 2)
        await resource.end("heavy", after=0.1)
        await resource.end("light", after=0.01)
        assert resource.holders() == ["light"]

    asyncio.run(scenario())


def test_a_quick_tenant_gets_a_turn_between_slow_newcomers():
    async def scenario():
        resource = Resource(places=1)
        await resource.get_to_know("quick", seconds=0.01)
        for tenant in ("first", "second", "quick", "quick"):
            await resource.submit(tenant)
        await resource.end("first", after=0.5)
        await resource.end("quick", after=0.01)
        assert resource.holders() == ["second"]

    asyncio.run(scenario())


def test_no_line_forms_behind_a_job_that_hangs():
    async def scenario():
        resource = Resource(places=4)
        answers = await resource.submit("hanging", 100)
        resource.now += shares.LONGEST_WAIT_SECONDS
        await resource.submit("other")
        errors = [answer.exception() for answer in answers[2:]]
        assert {(type(error), error.outcome) for error in errors} == {(Busy, "deferred")}

        await resource.end("hanging", after=2, error=Unreachable())
        answers = [answers[0], *await resource.submit("hanging", 100)]
        errors = [answer.exception() for answer in answers if answer.done()]
        assert len(errors) > 80
        assert {type(error) for error in errors} == {Unreachable}

    asyncio.run(scenario())
