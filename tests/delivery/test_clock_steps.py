"""A database clock that is set back must not make a repeat look safe, or fill a budget."""

import pytest

from sendonce.consumers.providers.contract import Outcome, Result
from sendonce.consumers.providers.resend.send import ResendProvider


@pytest.mark.parametrize("count", [1, 3])
def test_mail_in_doubt_is_not_repeated_without_a_key(
    make_worker, records, provider, sent, monkeypatch, count
):
    monkeypatch.setattr(ResendProvider, "key_window_seconds", 0)
    records.advance_clock(hours=1)
    worker, mails = make_worker(), records.enqueue_many(count)
    leases = worker.claim()
    records.advance_clock(hours=-1)
    for lease in leases:
        worker.record(lease, Result(Outcome.UNKNOWN, "timeout"))
    records.pass_time(worker, steps=3, seconds=60)
    assert sent() == []
    assert all(records.status(mail)["in_doubt"] for mail in mails)


def test_a_step_back_gives_a_tenant_no_second_burst(worker, records, sent):
    records.set_tenant("acme", rate=0.1, burst=21)
    records.advance_clock(hours=1)
    records.enqueue_many(20, "before", tenant="acme")
    worker.run()
    records.advance_clock(hours=-1)
    mails = records.enqueue_many(20, "after", tenant="acme")
    worker.run()
    assert len(sent()) == 21
    records.pass_time(worker, steps=2, minutes=4)
    assert set(mails) <= set(sent())
