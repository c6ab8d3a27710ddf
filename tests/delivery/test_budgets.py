"""Who waits, for how long, and who goes first."""

from collections import Counter

import pytest

from sendonce.operations.configuration.providers import set_provider
from sendonce.operations.decision import Decision

OPERATOR = Decision("ops", "A test")
NEEDS_PREPARING = {"recipient_limit": 1000, "recipient_window": "1 hour"}


@pytest.fixture
def scarce(make_worker, records, provider):
    """Returns the next IDs that a provider with room for one mail at a time accepts."""
    worker = make_worker(main={"requests_per_second": 1})

    def take(count):
        before = provider.accepted_count()
        records.pass_time(worker, steps=count, seconds=2)
        return [row.notification_id for row in provider.ledger()][before:]

    return take


def test_defaults_limit_each_unknown_tenant_until_they_change(worker, records, provider):
    records.set_tenant("*", rate=1, burst=4)
    mails = records.enqueue_many(10, tenant="one") + records.enqueue_many(10, tenant="two")
    worker.run()
    waiting = [mail for mail in mails if records.status(mail)["state"] == "queued"]
    assert Counter(records.status(mail)["tenant"] for mail in waiting) == {"one": 7, "two": 7}
    assert {records.status(mail)["attempts"] for mail in waiting} == {0}
    assert {tuple(records.events(mail)) for mail in waiting} == {("message.accepted",)}

    records.set_tenant("*", rate="Infinity")
    worker.run()
    assert provider.accepted_count() == 20


def test_the_daily_cap_counts_retries_and_rolls_over_at_midnight(worker, records, provider):
    records.set_tenant("default", daily_cap=3)
    provider.inject("server_error")
    records.enqueue_many(2)
    records.pass_time(worker, steps=2, seconds=30)
    records.enqueue_many(5, prefix="later")
    records.pass_time(worker, steps=1, hours=14, minutes=58, seconds=58)
    assert (len(provider.requests()), provider.accepted_count()) == (3, 2)

    records.pass_time(worker, steps=2, seconds=3)
    assert provider.accepted_count() == 5
    records.set_tenant("default", daily_cap=4)
    worker.run()
    assert records.states() == {"accepted": 6, "queued": 1}


def test_priority_goes_first_and_the_rest_keep_a_tenth(scarce, records):
    bulk = records.enqueue_many(10, prefix="bulk", policy="bulk")
    records.enqueue_many(30, prefix="urgent", policy="urgent")
    order = scarce(20)
    assert len(order) == 20
    assert [place for place, mail in enumerate(order) if mail in bulk] == [9, 19]


def test_tenants_take_turns_whatever_their_sender_domains(scarce, records):
    for number in range(8):
        sender = {"from": f"news@shop{number}.example"}
        records.enqueue_many(3, prefix=f"d{number}", email=sender, tenant="many")
    records.enqueue_many(50, tenant="large")
    records.enqueue_many(8, tenant="small")
    scarce(1)
    turns = Counter(records.status(mail)["tenant"] for mail in scarce(12))
    assert turns == {"many": 4, "large": 4, "small": 4}


def test_a_tenant_that_joins_the_line_gets_the_next_token(make_worker, records, provider):
    worker = make_worker(main={"requests_per_second": 1})
    records.enqueue_many(10, tenant="big")
    records.pass_time(worker, steps=2, seconds=2)

    mail = records.enqueue(tenant="small")
    records.pass_time(worker, steps=3, milliseconds=400)
    assert [row.notification_id for row in provider.ledger()][2:] == [mail]


def test_a_tenant_gains_nothing_by_joining_the_line_for_each_mail(make_worker, records, provider):
    worker = make_worker(main={"requests_per_second": 1})
    records.enqueue_many(20, tenant="big")
    records.pass_time(worker, steps=2, seconds=2)

    mail = records.enqueue("first", tenant="small")
    while (sent_so_far := provider.accepted_count()) < 12:
        records.pass_time(worker, steps=1, milliseconds=270)
        if records.status(mail)["state"] == "accepted":
            mail = records.enqueue(f"after-{sent_so_far}", tenant="small")
    tenants = [records.status(row.notification_id)["tenant"] for row in provider.ledger()]
    assert tenants[2:] == ["small", "big"] * 5


def test_only_a_tenant_that_joins_the_line_hurries_the_next_claim(make_worker, records):
    worker = make_worker(main={"requests_per_second": 1000})
    records.enqueue_many(100, tenant="big")
    worker.run()

    waits = {}
    for tenant in ("big", "small"):
        records.enqueue(tenant=tenant)
        waits[tenant] = worker.whole_claim().next_claim
    assert waits == pytest.approx({"big": 15.5 / 940, "small": 1 / 940}, rel=0.1)


@pytest.mark.parametrize(("limited", "seconds"), [("tenant", 0.07), ("provider", 0.0115)])
def test_the_first_tokens_of_a_fast_budget_are_not_worth_a_claim(
    make_worker, records, limited, seconds
):
    worker = make_worker(main={"requests_per_second": 1000} if limited == "provider" else {})
    if limited == "tenant":
        records.set_tenant("default", rate=1000)
    records.enqueue_many(400)
    worker.run()

    # Five tokens come in this time. Mail that is put in a queue has its turn worked out anew.
    records.advance_clock(milliseconds=5)
    records.enqueue_many(1, "later", send_at="2030-01-02T00:00:00Z")
    assert worker.whole_claim(slots=1).next_claim == pytest.approx(seconds, rel=0.15)


def test_new_mail_that_is_cancelled_leaves_no_turn_behind(worker, records, db):
    worker.sweep()
    mail = records.enqueue()
    records.cancel()
    worker.offer(mail)
    assert worker.wait(worker.sender.dispatcher.claim_once()) == 0
    assert records.status(mail)["state"] == "cancelled"
    assert db.execute("SELECT FROM sendonce.turns").rowcount == 0


@pytest.mark.parametrize("has_urgent_mail", [False, True])
def test_new_mail_gets_a_turn_while_queued_mail_fills_every_claim(worker, records, has_urgent_mail):
    records.set_tenant("*", paused=True)
    for number in range(4):
        records.enqueue_many(50, tenant=f"busy-{number}")
    if has_urgent_mail:
        records.enqueue_many(100, tenant="small", policy="urgent")
    worker.run()
    records.set_tenant("*", paused=False)

    mail, taken = records.enqueue(tenant="small"), []
    for _ in range(30):
        records.advance_clock(milliseconds=100)
        taken += [lease.id for lease in worker.claim(slots=3)]
    assert mail in taken


@pytest.mark.parametrize("budget", ["tenant", "provider"])
def test_a_fresh_record_does_not_jump_waiting_mail(worker, records, db, sent, budget):
    if budget == "tenant":
        records.set_tenant("default", rate=1)
    else:
        set_provider(db, "main", {"rate": 1}, OPERATOR)
    waiting = records.enqueue_many(2)
    records.pass_time(worker, steps=1, seconds=2)
    records.advance_clock(seconds=2)
    finished = worker.offer(records.enqueue("fresh"))
    worker.run()
    assert sent() == sorted(waiting)
    assert finished.is_set()


def test_mail_that_needs_preparing_gets_its_turn_and_no_more(scarce, records):
    policy = records.add_policy("limited", **NEEDS_PREPARING)
    records.enqueue_many(20, tenant="plain")
    records.enqueue_many(20, tenant="prepared", policy=policy)
    scarce(1)
    turns = Counter(records.status(mail)["tenant"] for mail in scarce(8))
    assert turns == {"plain": 4, "prepared": 4}


def test_slowly_prepared_mail_does_not_bunch_up(worker, records):
    records.set_tenant("default", rate=1)
    records.enqueue_many(2, policy=records.add_policy("limited", **NEEDS_PREPARING))
    [first] = worker.claim()
    records.advance_clock(seconds=2)
    [second] = worker.claim()
    assert worker.start(first) is None
    assert worker.start(second).reason == "waiting_for_budget"
    assert records.events(second.id) == ["message.accepted"]


def test_a_paused_provider_keeps_its_mail_until_resumed(worker, records, db, sent):
    set_provider(db, "main", {"paused": True}, OPERATOR)
    mail = records.enqueue()
    records.pass_time(worker, steps=2, days=1)
    assert (sent(), records.events(mail)) == ([], ["message.accepted"])
    set_provider(db, "main", {"paused": False}, OPERATOR)
    worker.run()
    assert sent() == [mail]


@pytest.mark.parametrize("tenant", ["acme", "*"])
def test_a_paused_tenant_keeps_its_mail_until_resumed(worker, records, sent, tenant):
    records.set_tenant(tenant, paused=True)
    mail, other = records.enqueue(tenant="acme"), records.enqueue(tenant="other")
    records.pass_time(worker, steps=2, days=1)
    assert sent() == ([] if tenant == "*" else [other])
    records.set_tenant(tenant, paused=False)
    worker.run()
    assert sent() == sorted([mail, other])


@pytest.mark.parametrize("other", [{"tenant": "small"}, {"tenant": "big", "policy": "urgent"}])
def test_a_batch_that_falls_due_at_once_holds_up_no_other_timer(worker, records, sent, other):
    records.set_tenant("big", rate=1, burst=1)
    records.enqueue_many(1500, tenant="big", send_at="2030-01-01T10:00:00Z")
    [mail] = records.enqueue_many(1, "other", send_at="2030-01-01T10:00:01Z", **other)
    worker.run()
    assert sent() == []

    records.advance_clock(hours=2)
    assert mail in {lease.id for lease in worker.claim()}


@pytest.mark.parametrize(("each", "domains_served"), [(1, 40), (5, 20)])
def test_many_sender_domains_take_turns_and_buy_no_larger_part_of_a_claim(
    worker, records, db, each, domains_served
):
    records.set_tenant("*", paused=True)
    for number in range(60):
        records.enqueue_many(each, f"many-{number}", {"from": f"a@{number}.example"}, tenant="many")
    records.enqueue_many(120, tenant="one")
    worker.run()
    records.set_tenant("*", paused=False)

    first, second = worker.claim(slots=40), worker.claim(slots=40)
    assert Counter(lease.tenant for lease in first) == {"many": 20, "one": 20}
    senders = {lease.email["from"] for lease in first + second if lease.tenant == "many"}
    assert len(senders) == domains_served

    worker.run()
    assert db.execute("SELECT FROM sendonce.turns").rowcount == 0
