"""Workers left to run by themselves, as in production."""

from sendonce.sandbox.stack.processes import wait_until

FAULTS = ["accept_then_drop", "no_id", "html_503", "concurrent_409", "rate_limit", "bad_key"]


def test_stopping_waits_for_results_and_claims_nothing_more(worker, records, provider, sent):
    provider.inject("accept_then_hang")
    mail = records.enqueue()
    running = worker.begin(worker.sender.run())
    wait_until(provider.accepted_count, "the request", 10)
    worker.stop()
    records.enqueue("too late")
    assert not running.done()

    provider.release()
    running.result(10)
    assert records.states() == {"accepted": 1, "queued": 1}
    assert sent() == [mail]


def test_mixed_faults_lose_nothing_and_double_nothing(make_worker, records, provider, sent):
    for seed, fault in enumerate(FAULTS):
        provider.inject(fault, times=15, probability=0.1, seed=seed)
    records.set_tenant("limited", rate=50)
    two_steps = records.add_policy("two-steps", recipient_limit=1000, recipient_window="1 hour")
    mails = records.enqueue_many(100) + records.enqueue_many(100, "two", policy=two_steps)
    mails += records.enqueue_many(100, tenant="limited", policy="urgent")
    workers = [make_worker(concurrency=16) for _ in range(3)]
    running = [worker.begin(worker.sender.run()) for worker in workers]

    def all_accepted():
        records.advance_clock(seconds=5)
        return records.states() == {"accepted": 300}

    wait_until(all_accepted, "all mail to be accepted", 60)
    for worker, run in zip(workers, running, strict=True):
        worker.stop()
        run.result(10)
    assert sent() == sorted(mails)
    for row in provider.ledger():
        assert records.status(row.notification_id)["provider_message_id"] == row.id
