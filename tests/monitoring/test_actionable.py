"""Which waiting mail counts as actionable, and so can add workers."""

import pytest

from sendonce.operations.configuration.providers import set_provider
from sendonce.operations.configuration.tenants import set_tenant
from sendonce.operations.decision import Decision
from sendonce.operations.metrics import status_metrics
from sendonce.operations.status import read_status
from tests.delivery.conftest import make_worker, records, worker, worker_loop

__all__ = ["make_worker", "records", "worker", "worker_loop"]

OPERATOR = Decision("operator", None)


def backlog(db):
    return read_status(db).backlog


def test_mail_that_no_worker_takes_grows_old_by_priority(db, records):
    records.enqueue("first", policy="urgent")
    records.advance_clock(seconds=100)
    records.enqueue("second")
    records.advance_clock(seconds=20)
    assert backlog(db)["actionable"] == 2
    ages = backlog(db)["oldest_actionable_by_priority"]
    assert ages == pytest.approx({"high": 120, "normal": 20, "low": None}, abs=0.1)


@pytest.mark.parametrize("limit", [{"paused": True}, {"daily_cap": 0}])
def test_a_paused_or_capped_tenant_has_nothing_actionable(db, records, worker, limit):
    set_tenant(db, "acme", limit, OPERATOR)
    records.enqueue_many(5, tenant="acme")
    worker.run()
    records.advance_clock(seconds=30)
    now = backlog(db)
    assert (now["queued"], now["actionable"], now["oldest_actionable_seconds"]) == (5, 0, None)


def test_a_tenant_at_its_own_rate_is_late_only_from_its_turn(db, records, worker):
    set_tenant(db, "acme", {"rate": 0.1}, OPERATOR)
    records.enqueue_many(50, tenant="acme")
    for _ in range(10):
        worker.run()
        records.advance_clock(seconds=11)
    now = backlog(db)
    assert (now["queued"], now["actionable"]) == (40, 1)
    assert now["oldest_actionable_seconds"] < 2 < 100 < now["oldest_waiting_seconds"]


def test_mail_behind_the_providers_rate_is_actionable_until_an_operator_pauses_it(
    db, records, make_worker
):
    set_tenant(db, "acme", {"rate": 1000}, OPERATOR)
    records.enqueue_many(20, tenant="acme")
    make_worker(main={"requests_per_second": 1}).run()
    records.advance_clock(seconds=700)
    assert backlog(db)["actionable"] == 19
    assert round(backlog(db)["oldest_actionable_seconds"]) == 700

    set_provider(db, "main", {"paused": True}, OPERATOR)
    assert (backlog(db)["actionable"], backlog(db)["oldest_actionable_seconds"]) == (0, None)


def test_mail_behind_a_refused_domain_adds_no_workers(db, records, worker, provider):
    provider.inject("unverified_domain", recipient="kim@mail.example")
    records.enqueue()
    worker.run()
    assert (backlog(db)["waiting_for_budget"], backlog(db)["actionable"]) == (1, 0)


def test_only_the_tenants_that_retry_most_become_labels(db):
    db.execute(
        "INSERT INTO sendonce.activity "
        "SELECT 'retried', now(), 'tenant-' || n, 1, n FROM generate_series(1, 500) AS n"
    )
    families = {family.name: family for family in status_metrics("shop", read_status(db))}
    tenants = [sample.labels["tenant"] for sample in families["sendonce_recent_retries"].samples]
    assert tenants == [f"tenant-{number}" for number in range(500, 495, -1)]
