"""SMTP through a real worker and database."""

from sendonce.sandbox.stack.processes import wait_until


def test_a_cut_after_the_dot_is_quarantined_and_one_before_it_is_retried(
    smtp, plain_settings, records, request
):
    plain_settings |= {"providers": {"main": smtp.settings()}, "recovery_seconds": 0.01}
    smtp.inject("accept_then_drop", recipient="after@mail.example")
    smtp.inject("cut_before_dot", recipient="before@mail.example")
    after = records.enqueue("after", {"to": ["after@mail.example"]})
    before = records.enqueue("before", {"to": ["before@mail.example"]})
    request.getfixturevalue("installation").start_worker()

    status = records.wait_for(after, "quarantined")
    assert (status["reason"], status["in_doubt"]) == ("outcome_unknown", True)
    wait_until(lambda: records.details(before, "attempt.finished"), "the first attempt")
    records.advance_clock(minutes=10)
    assert not records.wait_for(before, "accepted")["in_doubt"]
    assert [row.notification_id for row in smtp.ledger()] == [after, before]
