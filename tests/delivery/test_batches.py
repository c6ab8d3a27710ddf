"""Mail shares requests, and each member keeps its own promises."""

from collections import Counter
from datetime import timedelta

import pytest
from psycopg.types.json import Json

from sendonce.consumers.providers.resend.settings import ResendSettings
from sendonce.sandbox.installation import provider_settings
from tests.delivery.conftest import ONE_BY_ONE
from tests.delivery.running import running
from tests.providers.mail import attachment
from tests.records import held_by

DEFAULTS = {key: ResendSettings.model_fields[key].default for key in ONE_BY_ONE}
ODD = {"to": ["odd@mail.example"]}
TEMPLATED = {"subject": None, "text": None, "template": "hello", "data": {"name": "Kim"}}


@pytest.fixture
def worker_with(make_worker):
    return lambda **main: make_worker(main=DEFAULTS | main)


@pytest.fixture
def worker(worker_with):
    return worker_with()


@pytest.fixture
def sizes(provider):
    return lambda: sorted((len(one.notification_ids) for one in provider.requests()), reverse=True)


@pytest.fixture
def template(db):
    query = "INSERT INTO sendonce.templates (name, version, subject, text) VALUES (%s, 1, %s, %s)"
    db.execute(query, ["hello", "Hello", "{{ name }}"])


def test_batches_are_the_default_and_take_what_is_ready(worker, records, provider, sizes):
    mails = records.enqueue_many(231)
    worker.run()

    assert sizes() == [100, 100, 31]
    assert held_by(provider) == sorted(mails)
    for row in provider.ledger()[::50]:
        assert records.status(row.notification_id)["provider_message_id"] == row.id
        [started] = records.details(row.notification_id, "attempt.started")
        assert started["batch"] == row.idempotency_key
        assert records.attempt_outcomes(row.notification_id) == ["accepted"]


def test_a_lone_mail_goes_under_its_own_key(worker, records, provider):
    mail = records.enqueue()
    worker.run()
    assert [one.idempotency_key for one in provider.requests()] == [mail]


def test_a_batch_has_one_domain_a_byte_limit_and_no_files(worker, records, sizes):
    records.enqueue_many(5, "a")
    records.enqueue_many(4, "b", {"from": "news@other.example"}, tenant="other")
    records.enqueue_many(2, "files", {"attachments": [attachment()]})
    records.enqueue_many(4, "large", {"from": "a@large.example", "text": "x" * 600_000})
    worker.run()
    assert sizes() == [5, 4, 3, 1, 1, 1]


def test_a_request_spends_one_of_the_providers_rate_and_each_mail_its_tenants(
    worker_with, records, sizes
):
    records.set_tenant("limited", daily_cap=7)
    records.enqueue_many(50, tenant="limited")
    records.enqueue_many(1000)
    worker = worker_with(requests_per_second=10)
    worker.run()
    records.pass_time(worker, steps=3, seconds=0.11)
    assert sizes() == [100] * 4
    query = "SELECT FROM sendonce.status WHERE tenant = 'limited' AND state = 'accepted'"
    assert records.db.execute(query).rowcount == 7


def test_tenants_with_domains_of_their_own_take_turns_at_full_batches(
    worker_with, records, provider, sizes
):
    records.db.execute("INSERT INTO sendonce.providers (name, paused) VALUES ('main', true)")
    worker = worker_with(requests_per_second=10)
    for number in range(6):
        records.enqueue_many(200, email={"from": f"a@{number}.example"}, tenant=f"t{number}")
    worker.run()
    records.db.execute("UPDATE sendonce.providers SET paused = false")
    records.pass_time(worker, steps=6, seconds=0.11)
    assert sizes() == [100] * 6
    assert set(Counter(row.sender for row in provider.ledger()).values()) == {100}


def test_urgent_mail_is_in_the_next_batch(worker_with, records, provider):
    worker = worker_with(requests_per_second=10)
    records.enqueue_many(1000, policy="bulk")
    worker.run()
    urgent = records.enqueue(policy="urgent")
    records.pass_time(worker, steps=1, seconds=0.11)
    assert urgent in provider.requests()[1].notification_ids


def test_members_that_cannot_go_do_not_fail_the_others(worker, records, provider):
    provider.inject("invalid", times=None, recipient="odd@mail.example")
    good = records.enqueue_many(5)
    refused, mistyped = records.enqueue("refused", ODD), records.enqueue("typo", {"to": ["kim@"]})
    records.enqueue("cancelled")
    records.cancel("cancelled")
    worker.run()
    assert held_by(provider) == sorted(good)
    assert records.outcome(refused) == ("quarantined", "invalid_message")
    assert records.outcome(mistyped) == ("quarantined", "invalid_recipient")


def test_a_batch_that_is_refused_whole_is_split(worker, records, provider):
    provider.configure(ignore_permissive=True)
    provider.inject("invalid", times=None, recipient="odd@mail.example")
    good, odd = records.enqueue_many(99), records.enqueue("odd", ODD)
    worker.run()
    assert held_by(provider) == sorted(good)
    assert records.outcome(odd) == ("quarantined", "invalid_message")
    assert {records.status(mail)["attempts"] for mail in good} == {1}
    assert len(provider.requests()) == 21


@pytest.mark.parametrize("fault", ["server_error", "rate_limit", "bad_key"])
def test_a_member_that_fails_every_request_is_left_behind(worker, records, provider, fault):
    policy = records.add_policy("once", max_attempts=1)
    provider.inject(fault, times=None, recipient="odd@mail.example")
    good = records.enqueue_many(30, policy=policy)
    records.enqueue("odd", ODD)
    records.pass_time(worker, steps=25, seconds=20)
    assert held_by(provider) == sorted(good)
    assert records.states()["accepted"] == 30


@pytest.mark.parametrize("email", [None, TEMPLATED])
@pytest.mark.parametrize("fault", ["accept_then_drop", "server_error", "partial_then_500"])
def test_a_batch_in_doubt_is_repeated_byte_for_byte(
    template, worker, records, provider, fault, email
):
    mails = [*records.enqueue_many(5, email=email), *records.enqueue_many(5, "plain")]
    provider.inject(fault, key=mails[0])
    worker.run()
    mails += records.enqueue_many(3, "later")
    records.pass_time(worker, steps=2, seconds=2)

    assert (held_by(provider), records.states()) == (sorted(mails), {"accepted": 13})
    first, second = (one for one in provider.requests() if mails[0] in one.notification_ids)
    assert (first.idempotency_key, first.digest) == (second.idempotency_key, second.digest)


def test_a_dead_workers_batch_is_repeated_whole(worker_with, records, provider):
    mails = records.enqueue_many(60)
    dead = worker_with()
    delivery = dead.sender._delivery
    dead.wait(delivery.send(dead.wait(delivery.compose(dead.claim()))))
    records.pass_time(worker_with(), steps=2, seconds=31)
    assert (held_by(provider), records.states()) == (sorted(mails), {"accepted": 60})
    assert len({one.digest for one in provider.requests()}) == 1


def withdraw(how, records, mail):
    if how == "cancelled":
        records.cancel("odd")
    elif how == "rescheduled":
        records.db.execute("SELECT sendonce.reschedule('odd', send_at => '2040-01-01Z')")
    elif how == "erased":
        records.db.execute("SELECT sendonce.erase_mail(%s::uuid[], false, 'test', '')", [[mail]])
    elif how == "suppressed":
        records.db.execute(
            "SELECT sendonce.add_suppression("
            "'default', (sendonce.address_hashes(%s))[1], 'o***', 'test', NULL)",
            [ODD["to"]],
        )


@pytest.mark.parametrize("how", ["cancelled", "erased", "suppressed", "expired", "rescheduled"])
@pytest.mark.parametrize("was_taken", [False, True])
def test_a_member_withdrawn_from_a_batch_in_doubt_is_never_sent_again(
    worker, records, provider, how, was_taken
):
    others = records.enqueue_many(4)
    expiry = records.now() + timedelta(seconds=0.5 if how == "expired" else 3600)
    odd = records.enqueue("odd", ODD, expires_at=expiry)
    provider.configure(send_only=True)
    provider.inject("accept_then_drop" if was_taken else "server_error")
    worker.run()
    withdraw(how, records, odd)
    records.pass_time(worker, steps=2, seconds=2)

    first, second = provider.requests()
    assert (second.idempotency_key, second.notification_ids) == (
        first.idempotency_key,
        sorted(others),
    )
    assert held_by(provider) == sorted([*others, odd] if was_taken else others)
    expected = ("attempting", "awaiting_proof") if was_taken else ("accepted", None)
    assert {records.outcome(mail) for mail in others} == {expected}
    assert records.status(odd)["in_doubt"] is was_taken


def test_a_conflict_for_one_member_is_followed_by_the_whole_batch(worker, records, provider):
    mails = records.enqueue_many(5)
    provider.inject("accept_then_drop", times=2)
    records.pass_time(worker, steps=5, seconds=20)
    assert [len(one.notification_ids) for one in provider.requests()] == [5, 5, 1, 5]
    assert (held_by(provider), records.states()) == (sorted(mails), {"accepted": 5})


@pytest.mark.parametrize("fault", ["partial_then_500", "partial_then_quota"])
@pytest.mark.parametrize("store_errors", [False, True])
def test_a_batch_that_stops_midway_doubles_nobody(worker, records, provider, fault, store_errors):
    provider.configure(store_errors=store_errors, send_only=True)
    mails = records.enqueue_many(10)
    provider.inject(fault)
    records.pass_time(worker, steps=30, hours=1)
    sent = held_by(provider)
    assert len(sent) == len(set(sent))
    for mail in mails:
        status = records.status(mail)
        assert status["in_doubt"] if status["state"] == "quarantined" else mail in sent


def test_proof_for_one_member_ends_the_repeats(worker, records, provider, db):
    provider.configure(send_only=True)
    provider.inject("partial_then_500")
    records.enqueue_many(10)
    worker.run()
    event = {"id": provider.ledger()[0].notification_id, "provider": "main", "status": "sent"}
    db.execute("CALL sendonce.receive_events(%s)", [Json([event])])
    records.pass_time(worker, steps=2, seconds=5)
    assert len(provider.requests()) == 1
    assert records.states() == {"accepted": 1, "attempting": 9}


def repeat_in_hand(worker, records):
    """The results of a batch's second request, which are not recorded yet."""
    worker.run()
    records.advance_clock(seconds=5)
    delivery = worker.sender._delivery
    return worker.wait(delivery.send(worker.wait(delivery.start(worker.claim()))))


def test_a_reply_that_its_event_overtook_still_frees_the_other_members(
    worker, records, provider, db
):
    mails = [records.enqueue(tenant=tenant) for tenant in ("one", "other")]
    provider.inject("server_error")
    [(lone, result)] = repeat_in_hand(worker, records)
    event = {"id": lone.id, "provider": "main", "status": "sent"}
    db.execute("CALL sendonce.receive_events(%s)", [Json([event])])
    worker.record(lone, result)
    records.pass_time(worker, steps=2, seconds=31)
    assert held_by(provider) == sorted(mails)
    assert records.states() == {"accepted": 2}


def test_a_reply_that_is_recorded_only_in_part_doubles_nobody(worker, records, provider):
    """A worker records members one by one when the whole fails, and can die in between."""
    mails = records.enqueue_many(5)
    provider.inject("server_error")
    first, *_ = repeat_in_hand(worker, records)
    worker.record(*first)
    records.pass_time(worker, steps=4, seconds=31)
    assert held_by(provider) == sorted(mails)


@pytest.mark.parametrize("together", [True, False])
def test_a_member_refused_beside_an_acceptance_is_not_in_doubt(worker, records, provider, together):
    records.enqueue_many(4)
    odd = records.enqueue("odd", ODD)
    provider.inject("server_error")
    provider.inject("invalid", recipient="odd@mail.example")
    ended = sorted(repeat_in_hand(worker, records), key=lambda one: one[0].id == odd)
    for part in [ended] if together else [[one] for one in ended]:
        worker.wait(worker.sender.claims.record(part))
    assert records.outcome(odd) == ("quarantined", "invalid_message")
    assert not records.status(odd)["in_doubt"]


def test_a_repeat_waits_for_its_tenants_budget(worker, records, provider):
    records.set_tenant("default", rate=10, burst=11)
    mails = records.enqueue_many(10)
    provider.inject("accept_then_drop")
    worker.run()
    records.enqueue_many(30, "later")
    with running(worker):
        while records.status(mails[0])["state"] != "accepted":
            records.advance_clock(seconds=0.1)
            worker.sweep()
    assert [
        one.notification_ids for one in provider.requests() if mails[0] in one.notification_ids
    ] == [sorted(mails)] * 2


def test_an_outage_ends_with_each_batch_sent_once(worker, records, provider):
    provider.configure(outage=True)
    mails = records.enqueue_many(250)
    records.pass_time(worker, steps=20, minutes=30)
    provider.configure(outage=False)
    records.pass_time(worker, steps=8, minutes=5)
    assert (held_by(provider), records.states()) == (sorted(mails), {"accepted": 250})


def test_a_blocked_batch_fails_over(make_worker, records, provider, stand_ins):
    tables = {"main": provider_settings(provider), "backup": stand_ins.table("postmark")}
    worker = make_worker(
        providers={name: one | {"batch_size": 100} for name, one in tables.items()}
    )
    records.set_tenant("default", route=["main", "backup"])
    provider.inject("bad_key", times=None)
    mails = records.enqueue_many(50, email={"attachments": [attachment()]})
    mails += records.enqueue_many(50, "plain")
    records.pass_time(worker, steps=2, seconds=1)
    assert held_by(stand_ins["postmark"]) == sorted(mails)
    assert len(stand_ins["postmark"].requests()) < 10


def test_postmarks_batch_in_doubt_is_never_repeated(make_worker, records, stand_ins):
    postmark = stand_ins["postmark"]
    worker = make_worker(providers={"main": stand_ins.table("postmark", batch_size=100)})
    postmark.inject("accept_then_drop")
    mails = records.enqueue_many(20)
    records.pass_time(worker, steps=2, seconds=5)
    assert (held_by(postmark), records.states()) == (sorted(mails), {"accepted": 20})
    assert len(postmark.requests()) == 1


def test_a_tenant_whose_mail_all_fails_holds_another_up_only_once(worker, records, provider):
    provider.inject("server_error", times=None, recipient="odd@mail.example")
    records.enqueue_many(20, email=ODD, tenant="bad")
    caught = [*records.enqueue_many(5), records.enqueue(policy="urgent")]
    worker.run()
    records.pass_time(worker, steps=1, seconds=1)
    assert held_by(provider) == sorted(caught)

    records.enqueue_many(20, "later", email=ODD, tenant="bad")
    spared = records.enqueue_many(5, "later")
    worker.run()
    assert held_by(provider) == sorted(caught + spared)
