"""Mail that the provider may have is repeated only where a repeat cannot double it."""

import pytest

from sendonce.sandbox.installation import provider_settings


@pytest.fixture
def doubtful(worker, records, provider):
    """Mail that was accepted, and whose reply was lost."""
    provider.inject("accept_then_drop")
    mail = records.enqueue()
    worker.run()
    assert records.status(mail)["in_doubt"]
    return mail


@pytest.fixture
def new_key(provider):
    provider.configure(api_keys=[provider.api_key, "re_new"], key_scope="api_key")
    return "re_new"


@pytest.mark.parametrize("fault", ["accept_then_drop", "no_id", "html_503", "concurrent_409"])
def test_an_unknown_outcome_is_settled_by_the_same_request(worker, records, provider, fault):
    provider.inject(fault)
    mail = records.enqueue()
    records.pass_time(worker, steps=2, seconds=2)

    [accepted] = provider.ledger()
    first, second = provider.requests()
    assert (first.idempotency_key, first.digest) == (second.idempotency_key, second.digest)
    assert records.attempt_outcomes(mail) == ["unknown", "accepted"]
    status = records.status(mail)
    assert (status["provider_message_id"], status["in_doubt"]) == (accepted.id, False)


@pytest.mark.parametrize("fault", ["rate_limit", "bad_key", "invalid"])
def test_a_later_refusal_does_not_clear_doubt(doubtful, worker, records, provider, fault):
    provider.inject(fault)
    records.pass_time(worker, steps=1, seconds=2)
    assert len(records.attempt_outcomes(doubtful)) == 2
    assert records.status(doubtful)["in_doubt"]


@pytest.mark.parametrize(("hours", "state"), [(22.9, "accepted"), (23, "quarantined")])
def test_doubt_is_retried_only_inside_the_window(doubtful, worker, records, provider, hours, state):
    provider.advance_clock((hours + 1) * 3600)
    records.pass_time(worker, steps=1, hours=hours)
    assert records.status(doubtful)["state"] == state
    assert provider.accepted_count() == 1


def test_the_window_also_closes_on_paused_mail(doubtful, worker, records):
    records.set_tenant("default", paused=True)
    records.pass_time(worker, steps=2, hours=12)
    assert records.outcome(doubtful) == ("quarantined", "outcome_unknown")


def test_doubt_is_not_retried_under_a_new_key(new_key, doubtful, make_worker, records, sent):
    records.pass_time(make_worker(main={"api_key": new_key}), steps=3, seconds=10)
    assert records.outcome(doubtful) == ("quarantined", "outcome_unknown")
    assert sent() == [doubtful]


def test_doubt_is_left_to_a_worker_that_still_has_the_old_key(
    new_key, doubtful, worker, make_worker, records, sent
):
    new = make_worker(main={"api_key": new_key})
    # As after an outage of the database, the new worker is the first one back.
    records.pass_time(new, steps=2, minutes=1)
    for _ in range(6):
        records.advance_clock(seconds=10)
        worker.sweep()
        new.run()
    assert records.attempt_outcomes(doubtful) == ["unknown"]

    worker.run()
    assert (records.outcome(doubtful), sent()) == (("accepted", None), [doubtful])


def test_the_old_key_settles_doubt_under_another_name(
    new_key, doubtful, make_worker, records, provider, sent
):
    both = {
        "main": provider_settings(provider, api_key=new_key),
        "old": provider_settings(provider),
    }
    records.pass_time(make_worker(providers=both), steps=1, seconds=2)
    assert (records.outcome(doubtful), sent()) == (("accepted", None), [doubtful])


def test_a_payload_conflict_needs_a_decision(worker, records, provider):
    provider.inject("conflict_409", times=None)
    mails = records.enqueue_many(12)
    records.pass_time(worker, steps=2, hours=1)

    assert {records.outcome(mail) for mail in mails} == {("quarantined", "outcome_unknown")}
    assert records.count_in_doubt() == len(provider.requests()) == 12
    assert records.changes() == []


def test_an_error_stored_under_the_key_ends_as_a_dead_letter(worker, records, provider, sent):
    provider.configure(store_errors=True)
    provider.inject("server_error")
    mail = records.enqueue()
    records.pass_time(worker, steps=21, hours=1)

    assert records.outcome(mail) == ("quarantined", "age_exhausted")
    assert records.status(mail)["in_doubt"]
    assert {request.idempotency_key for request in provider.requests()} == {mail}
    assert sent() == []
