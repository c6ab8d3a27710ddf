from datetime import UTC, datetime

import pytest

from sendonce.sandbox.checker import Application, Event, Status, compare
from sendonce.sandbox.starvation import STARVED_SECONDS
from sendonce.sandbox.timing import Hold, Terms

BEGAN = 1000


def mail(name, tenant, enqueued, *attempts, provider="main", via="sweep", **terms):
    """Each attempt is a second and an outcome."""

    def event(second, kind, **detail):
        return Event(name, kind, detail, datetime.fromtimestamp(BEGAN + second, UTC))

    events = [event(enqueued, "message.accepted", **terms)]
    for second, outcome in attempts:
        request = {"attempt_id": f"{name} {second}"}
        events.append(event(second, "attempt.started", via=via, provider=provider, **request))
        events.append(event(second, "attempt.finished", outcome=outcome, **request))
    return Status(name, "queued", None, False, None, tenant), events


def traffic(seconds=range(40), outcome="accepted", tenant="busy", **options):
    return [mail(f"{tenant} {n}", tenant, n + 0.1, (n + 0.2, outcome), **options) for n in seconds]


def judge(*mails, **terms):
    statuses = [status for status, _ in mails]
    events = [event for _, timeline in mails for event in timeline]
    return compare(Application(set(), set()), [], statuses, events, Terms(**terms))


def waiting(until=30.5, **options):
    return mail("a", "acme", 0, (until, "accepted"), **options)


FAILURE = mail("failed", "other", 0, (0.5, "transient"))
ELSEWHERE = traffic(provider="relay")
CASES = {
    "passed over": ([waiting(), *traffic()], {}, True),
    "never attempted": ([mail("a", "acme", 0), *traffic()], {}, True),
    "just long enough": ([waiting(STARVED_SECONDS + 0.5), *traffic()], {}, True),
    "served just in time": ([waiting(STARVED_SECONDS - 0.5), *traffic()], {}, False),
    "nobody's mail went": ([waiting(), *traffic(range(25, 40))], {}, False),
    "an outage in the middle": ([waiting(), *traffic([*range(9), *range(20, 40)])], {}, True),
    "its other mail went": ([waiting(), *traffic(), *traffic([10, 20], tenant="acme")], {}, False),
    "only its retries went": (
        [waiting(), *traffic(), mail("b", "acme", -5, *((n, "permanent") for n in (-4, 10, 20)))],
        {},
        True,
    ),
    "not yet due": ([waiting(send_at="later"), *traffic()], {}, False),
    "its provider was idle": ([waiting(), *ELSEWHERE], {}, True),
    "its provider was failing": ([waiting(), FAILURE, *ELSEWHERE], {}, False),
    "its provider had recovered": ([waiting(), FAILURE, *traffic([2]), *ELSEWHERE[3:]], {}, True),
    "another provider was failing": (
        [waiting(), *traffic(outcome="unknown", provider="x")],
        {},
        True,
    ),
    "a bad neighbour's mail was failing": (
        [waiting(), *traffic(outcome="unknown")],
        {"bad_neighbours": {"busy"}},
        True,
    ),
    "it is the bad neighbour": ([waiting(), *traffic()], {"bad_neighbours": {"acme"}}, False),
    "it was paused": ([waiting(), *traffic()], {"holds": [Hold("acme", None, 1000, 1020)]}, False),
    "paused briefly": ([waiting(), *traffic()], {"holds": [Hold(None, "main", 1000, 1005)]}, True),
    "another was paused": ([waiting(), *traffic()], {"holds": [Hold("x", None, 0, 2000)]}, True),
    "Kafka brought nothing": ([waiting(), *traffic()], {"stream_only": True}, False),
    "Kafka brought others' mail": (
        [waiting(), *traffic(via="stream")],
        {"stream_only": True},
        True,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_starved_is_passed_over_for_too_long(case):
    mails, terms, is_starved = CASES[case]
    assert judge(*mails, **terms).faults.starved == ({"a"} if is_starved else set())


def test_reports_the_longest_that_a_tenant_was_passed_over():
    assert judge(waiting(7.5), *traffic()).longest_passed_over == {"acme": 7}
