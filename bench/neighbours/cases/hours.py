"""Harm that takes minutes or hours. It is done on a moved clock, and the window follows it."""

import time

from ..clock import HOUR, MINUTE
from ..endings import ACCEPTED, EXHAUSTED, Ending, kept
from ..stage import BAD, BAD_ADDRESS, BAD_MAIL, Stage


def three_500s(stage: Stage) -> None:
    """Three mails always get a 500, through ten minutes with no other mail."""
    stage.provider.inject("server_error", times=None, recipient=BAD_ADDRESS)
    stage.send(3, EXHAUSTED, policy=stage.policy("--from", "urgent", "--max-age", "30m"))
    stage.workers.start()
    stage.clock.advance(40, steps=15)
    # A probe that the last step made due must not fall to the good tenant by luck.
    time.sleep(0.5)
    stage.clock_step = 10 * MINUTE


def daily_cap(stage: Stage) -> None:
    """One mail from an unverified domain waits until 03:00. It must leave its tenant's cap."""
    stage.command("tenant", "set", BAD, "--daily-cap", 100)
    stage.provider.inject("unverified_domain", times=None, sender_domain="new.example")
    until_midnight = 24 * HOUR - int(time.time()) % (24 * HOUR)
    stage.clock.set_ahead(until_midnight + MINUTE)
    stage.send(1, kept("unverified_domain"), email=BAD_MAIL | {"from": "orders@new.example"})
    stage.workers.start()
    stage.clock.advance(12 * MINUTE, steps=15)
    stage.send(95, ACCEPTED, group="verified")


def long_outage(stage: Stage) -> None:
    """26 hours of 503s, with an urgent mail every half hour."""
    stage.provider.configure(outage=True)
    stage.workers.start()
    # A 503 leaves doubt, and the keys of the first three hours have run out by the end.
    early = Ending(("accepted", "quarantined outcome_unknown"))
    for half_hour in range(52):
        group, ending = ("early", early) if half_hour <= 6 else ("later", ACCEPTED)
        stage.send(1, ending, group=group, policy="urgent")
        stage.clock.advance(30 * MINUTE)
    stage.provider.configure(outage=False)
    stage.clock.advance(2 * MINUTE, steps=2)
    # This mail outranks the good tenant's backlog, and at a low rate would fill the window.
    stage.wait_for_endings(seconds=10)


def clock_ahead(stage: Stage) -> None:
    """The database's clock is an hour ahead for one mail, and is then corrected."""
    stage.clock.set_ahead(HOUR)
    stage.workers.start()
    stage.send(1, ACCEPTED)
    stage.wait_for_endings(seconds=10)
    stage.clock.set_ahead(0)


CASES = (three_500s, daily_cap, long_outage, clock_ahead)
