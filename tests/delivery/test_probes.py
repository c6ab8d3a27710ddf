"""The mails that test a paused provider: none uses up another's chance, and few are put at risk."""

import pytest

ODD = {"to": ["odd@mail.example"]}
LONGEST_ROUND = {"minutes": 4}


@pytest.fixture
def long_pause(worker, records, provider):
    """Holds two tenants, and has just begun one of its longest rounds. Checks pass."""
    provider.inject("server_error", times=None)
    for number in range(12):
        for tenant in ("default", "careless"):
            records.enqueue(f"early-{number}", tenant=tenant)
        records.pass_time(worker, steps=1, **LONGEST_ROUND)
        for tenant in ("default", "careless"):
            records.cancel(f"early-{number}", tenant)
    assert records.changes() == ["provider.paused"]
    provider.clear_faults()


def test_mail_with_a_bad_address_does_not_prolong_a_pause(
    worker, records, provider, sent, long_pause
):
    provider.inject("invalid", times=None, recipient="odd@mail.example")
    records.enqueue_many(5, "odd", ODD, policy="urgent")
    mails = records.enqueue_many(10)
    records.pass_time(worker, steps=1, **LONGEST_ROUND)
    assert sent() == sorted(mails)


@pytest.mark.parametrize("fault", ["server_error", "rate_limit", "bad_key"])
def test_a_tenant_whose_mail_always_fails_does_not_prolong_a_pause(
    worker, records, provider, sent, long_pause, fault
):
    provider.inject(fault, times=None, recipient="odd@mail.example")
    records.enqueue_many(20, "odd", ODD, tenant="careless", policy="urgent")
    records.pass_time(worker, steps=1, **LONGEST_ROUND)

    mails = records.enqueue_many(10)
    worker.run()
    assert sent() == sorted(mails)


def test_one_tenants_failed_mail_leaves_anothers_its_try(worker, records, provider, sent):
    provider.inject("server_error", times=None)
    records.enqueue_many(20, "odd", ODD, tenant="careless", policy="urgent")
    mail = records.enqueue()
    records.pass_time(worker, steps=2, minutes=10)
    assert records.changes() == ["provider.paused"]

    provider.clear_faults()
    provider.inject("server_error", times=None, recipient="odd@mail.example")
    records.pass_time(worker, steps=1, minutes=10)
    assert sent() == [mail]


def test_a_long_retry_after_for_one_tenants_mail_does_not_hold_anothers(
    worker, records, provider, sent, long_pause
):
    provider.inject("rate_limit", times=None, retry_after=3600, recipient="odd@mail.example")
    provider.inject("server_error")
    records.enqueue_many(20, "odd", ODD, tenant="careless")
    mails = records.enqueue_many(10)
    records.pass_time(worker, steps=1, **LONGEST_ROUND)
    assert sent() == []

    records.pass_time(worker, steps=1, **LONGEST_ROUND)
    assert sent() == sorted(mails)


def test_a_refusal_from_before_the_pause_gives_no_further_try(worker, records, provider):
    provider.inject("invalid")
    records.enqueue("slow")
    [slow] = worker.claim()
    refusal = worker.send(slow)
    provider.inject("server_error", times=None)
    records.enqueue_many(10)
    worker.run()
    records.enqueue_many(10, "waiting")
    records.pass_time(worker, steps=1, seconds=1)
    assert records.count_in_doubt() == 10 + 1

    worker.record(slow, refusal)
    worker.run()
    assert records.count_in_doubt() == 10 + 1


def test_a_round_puts_two_mails_in_doubt_however_many_tenants_wait(
    worker, records, provider, long_pause
):
    provider.inject("invalid", times=None, recipient="odd@mail.example")
    provider.inject("server_error", times=None)
    for number in range(10):
        records.enqueue("first", tenant=f"shop-{number}")
        worker.run()
    for number in range(10):
        records.enqueue_many(3, "odd", ODD, tenant=f"shop-{number}", policy="urgent")
        records.enqueue_many(10, tenant=f"shop-{number}")
    worker.run()
    before = records.count_in_doubt()

    records.pass_time(worker, steps=20, minutes=1)
    assert records.count_in_doubt() - before == 2 * 5


def test_while_checks_fail_rounds_grow_ever_rarer(worker, records, provider):
    provider.configure(outage=True)
    records.enqueue("first")
    records.pass_time(worker, steps=2, seconds=1)
    for number in range(10):
        records.enqueue_many(10, tenant=f"shop-{number}")
    # Rounds begin after 10, 20 and 40 minutes.
    records.pass_time(worker, steps=20, minutes=3)
    assert records.count_in_doubt() == 1 + 2 * 3
