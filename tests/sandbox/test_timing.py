from datetime import UTC, datetime

import pytest

from sendonce.sandbox.checker import Application, Event, Status, compare
from sendonce.sandbox.provider.client import LoggedRequest
from sendonce.sandbox.timing import ClockStep, Schedule, Terms


def started(mail, at, via):
    detail = {"via": via, "provider": "main", "attempt_id": f"at {at}"}
    return Event(mail, "attempt.started", detail, datetime.fromtimestamp(at, UTC))


def faults(starts, requests=(), members="a", via="stream", **terms):
    return compare(
        Application(set(members), set()),
        [],
        [Status(mail, "queued", None, False, None, "acme") for mail in members],
        [started(mail, at, via) for at in starts for mail in members],
        Terms(lease_seconds=3, **terms),
        [LoggedRequest(at, "key", "", notification_ids=[*members]) for at in requests],
    ).faults


@pytest.mark.parametrize("cutoff", ["expires_at", "cancelled_at", "denied_at"])
def test_stale_by_the_timeline_or_by_the_request_log(cutoff):
    terms = {cutoff: {"a": 10}}
    assert not faults([9.999], [12.9], **terms).stale
    assert faults([10.001], **terms).stale == {"a"}
    assert faults([9], [13.1], **terms).stale == {"a"}


def test_a_grant_serves_only_its_own_lease():
    assert not faults([12.9], revoked_at={"a": 10}).stale
    assert faults([13.1], revoked_at={"a": 10}).stale == {"a"}


def test_only_a_freeze_during_the_lease_excuses_a_late_request():
    assert not faults([9], [18], expires_at={"a": 10}, freezes=[(9.5, 17)]).stale
    assert faults([9], [18], expires_at={"a": 10}, freezes=[(1, 8), (14, 17)]).stale == {"a"}


@pytest.mark.parametrize(
    "limits", [{"tenant_limits": {"acme": 2}}, {"provider_limits": {"main": 2}}]
)
def test_budgets_hold_in_a_sliding_second(limits):
    assert not faults([1.5, 1.9, 2.5, 2.9], **limits).over_budget
    assert faults([1.5, 1.9, 2.4], **limits).over_budget == {"a"}


def test_a_provider_counts_requests_and_a_tenant_counts_mails():
    batches = {"starts": [1.5, 1.9], "members": "abc"}
    assert not faults(**batches, provider_limits={"main": 2}).over_budget
    assert faults(**batches, provider_limits={"main": 1}).over_budget == {"a", "b", "c"}
    assert faults(**batches, tenant_limits={"acme": 5}).over_budget == {"c"}


def test_only_the_late_member_of_a_batch_is_stale():
    assert faults([9], [13.1], members="abc", cancelled_at={"b": 10}).stale == {"b"}


def test_early_is_a_start_before_the_time_that_had_been_asked_for():
    moved = {"schedules": {"a": Schedule(asked_at=10, send_at=20)}}
    assert not faults([9.9, 20], **moved).early
    assert faults([10.1], **moved).early == faults([19.9], **moved).early == {"a"}


def test_a_recalled_start_is_judged_only_by_its_request():
    terms = {"via": "recall", "cancelled_at": {"a": 10}, "tenant_limits": {"acme": 1}}
    recalled = faults([50, 50.1], [9], **terms)
    assert recalled.stale == recalled.over_budget == set()
    assert faults([50], [13.1], **terms).stale == {"a"}


def test_a_cancellation_is_judged_in_real_time_where_the_clock_is_ahead():
    ahead = {"clock_steps": [ClockStep(100, 60), ClockStep(105, 0)]}
    assert not faults([162], cancelled_at={"a": 103}, **ahead).stale
    assert faults([164], cancelled_at={"a": 103}, **ahead).stale == {"a"}
    assert faults([167], cancelled_at={"a": 166.5}, **ahead).stale == {"a"}


def test_a_clock_that_is_behind_excuses_only_the_expiry_that_it_put_off():
    behind = {"clock_steps": [ClockStep(100, -10), ClockStep(105, 0)]}
    assert not faults([94], [107], expires_at={"a": 96}, **behind).stale
    assert faults([94], [109.1], expires_at={"a": 96}, **behind).stale == {"a"}
    assert faults([84], [101], expires_at={"a": 85}, **behind).stale == {"a"}


def test_only_a_second_that_the_clock_showed_twice_holds_two_budgets():
    terms = {"clock_steps": [ClockStep(100, -10), ClockStep(105, 0)], "tenant_limits": {"acme": 1}}
    assert not faults([92.1, 92.2], **terms).over_budget
    assert faults([92.1, 92.2, 92.3], **terms).over_budget == {"a"}
    assert faults([98.1, 98.2], **terms).over_budget == {"a"}
