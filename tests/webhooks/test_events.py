"""What verified events do to a notification."""

import json
import uuid
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sendonce.operations.metrics import status_metrics
from sendonce.operations.retention.settings import RetentionSettings
from sendonce.operations.status import read_status
from sendonce.sandbox.stack.processes import wait_until
from tests.webhooks.conftest import HARD, KIM, LEE, SAM, event

# From the lowest rank to the highest.
EVENTS = {
    "sent": ("sent", {}),
    "delayed": ("delivery_delayed", {}),
    "delivered": ("delivered", {}),
    "soft_bounced": ("bounced", {"bounce": {"type": "Transient"}}),
    "failed": ("failed", {}),
    "suppressed": ("suppressed", {}),
    "bounced": ("bounced", {"bounce": HARD}),
    "complained": ("complained", {}),
}
RANK = list(EVENTS).index
ENTRIES = {KIM: "to.0", LEE: "cc.0"}


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.sampled_from([KIM, LEE]), st.sampled_from(list(EVENTS))), min_size=1),
    st.randoms(use_true_random=False),
)
def test_no_order_or_repetition_changes_the_result(
    enqueue, post, records, statuses, suppressed, reports, random
):
    tenant = uuid.uuid4().hex
    mail = enqueue(tenant, cc=[LEE])
    arrivals = [(f"{tenant}-{number}", *report) for number, report in enumerate(reports)]
    # The provider repeats an event under its ID, and a replay by hand may get a new one.
    arrivals += [random.choice(arrivals), (None, *random.choice(reports))]
    random.shuffle(arrivals)
    for webhook_id, to, status in arrivals:
        kind, data = EVENTS[status]
        post(event(kind, mail, to, **data), webhook_id=webhook_id)

    highest = dict(sorted(reports, key=lambda report: RANK(report[1])))
    assert statuses(mail) == {ENTRIES[to]: status for to, status in highest.items()}
    assert records.status(mail)["delivery"] == max(highest.values(), key=RANK)
    assert records.events(mail).count("message.closed") == 1
    assert suppressed(tenant) == {
        f"{to[0]}***@mail.example": status
        for status in ("complained", "bounced")  # The later one wins.
        for to in ENTRIES
        if (to, status) in reports
    }


def test_other_events_are_acknowledged_and_change_nothing(enqueue, post, records):
    mail = enqueue()
    for kind in ("opened", "clicked", "received", "invented"):
        post(event(kind, mail))
    for tags in (None, {}, [], {"sendonce_id": 7}, {"sendonce_id": "x"}):
        post(event("delivered", mail, tags=tags))
    for body in (event("delivered", str(uuid.uuid4())), '{"type": "domain.created"}', "[]", "?"):
        post(body)
    assert records.events(mail) == ["message.accepted"]


@pytest.mark.parametrize("to", [[KIM, LEE], [SAM], ["\0"], None])
def test_a_bounce_that_names_no_one_recipient_suppresses_nobody(
    enqueue, post, statuses, suppressed, to
):
    mail = enqueue(to=[KIM, LEE])
    post(event("bounced", mail, to, bounce=HARD, email_id="\0"))
    assert (statuses(mail), suppressed()) == ({None: "bounced"}, {})


@pytest.mark.parametrize("fault", [None, "accept_then_drop"])
def test_an_event_before_the_result(enqueue, post, records, worker, provider, db, fault):
    mail = enqueue()
    if fault:
        provider.inject(fault)
    [lease] = worker.claim()
    result = worker.send(lease)
    [accepted] = provider.ledger()
    post(event("delivered", mail, email_id=accepted.id))
    before = read_status(db).recent_attempts_by_outcome
    worker.record(lease, result)
    worker.record(lease, result)
    worker.run()

    status = records.status(mail)
    assert (status["state"], status["in_doubt"]) == ("accepted", False)
    assert status["provider_message_id"] == accepted.id
    [finished] = records.details(mail, "attempt.finished")
    assert "late" not in finished
    assert len(provider.requests()) == 1
    counted = before if fault else before | {"accepted": before.get("accepted", 0) + 1}
    assert read_status(db).recent_attempts_by_outcome == counted


@pytest.mark.parametrize("state", ["queued", "quarantined", "cancelled"])
def test_an_event_settles_doubt(enqueue, post, records, worker, provider, db, tenant, state):
    mail = enqueue()
    provider.inject("accept_then_drop")
    [lease] = worker.claim()
    worker.record(lease, replace(worker.send(lease), needs_decision=state == "quarantined"))
    if state == "cancelled":
        db.execute("SELECT sendonce.cancel(%s, %s)", [records.status(mail)["key"], tenant])
        worker.sweep()
    assert (records.status(mail)["state"], records.status(mail)["in_doubt"]) == (state, True)

    post(event("sent", mail))
    assert (records.status(mail)["state"], records.status(mail)["in_doubt"]) == ("accepted", False)


def test_recipients_that_a_server_refused(enqueue, records, worker, statuses, suppressed):
    mail = enqueue(bcc=[SAM, LEE])
    [lease] = worker.claim()
    result = replace(worker.send(lease), refused=(LEE,))
    worker.record(lease, result)
    worker.record(lease, result)
    assert (statuses(mail), suppressed()) == ({"bcc.1": "refused"}, {})
    assert records.outcome(mail) == ("accepted", None)
    assert records.details(mail, "delivery.reported") == [
        {"recipient": "bcc.1", "status": "refused", "provider": "main"}
    ]


def test_the_stand_ins_events_reach_every_report(
    enqueue, records, worker, provider, server, cli, make_token, tenant, db
):
    provider.configure(
        webhook_url=f"{server.url}/webhooks/main", hold_webhooks=True, fates={SAM: "complained"}
    )
    mail = enqueue(to=[KIM, "Lee <Bounced@BÜCHER.example>"], cc=[KIM, SAM], bcc=["jo@ü.example"])
    worker.run()
    events = provider.webhook_counts()["held"]
    provider.release_webhooks(copies=3, shuffle_seed=1)
    wait_until(lambda: provider.webhook_counts()["acknowledged"] == 3 * events, "the events", 20)

    expected = {"to.0": "delivered", "to.1": "bounced", "cc.1": "complained", "bcc.0": "delivered"}
    with server.client(make_token(tenant)) as api:
        status = api.get(f"/v1/notifications/{mail}").json()
    assert {one["recipient"]: one["status"] for one in status["deliveries"]} == expected
    assert status["delivery"] == "complained"
    assert "cc.1 s***@mail.example Marked as spam" in " ".join(cli.run("show", mail).split())
    for private in (".example", "receipt", "refused the mail"):
        assert private not in json.dumps(status) + server.process.log_text()

    metrics = {family.name: family for family in status_metrics("shop", read_status(db))}
    counts = {s.labels["status"]: s.value for s in metrics["sendonce_deliveries_last_day"].samples}
    assert counts["bounced"] >= 1
    assert counts["complained"] >= 1


def test_a_change_is_announced_once(enqueue, post, db):
    mail = enqueue()
    db.execute("UPDATE sendonce.installation SET streaming = true, events = true")
    for kind in ("delivered", "sent", "delivered"):
        post(event(kind, mail))
    db.execute("UPDATE sendonce.installation SET streaming = false, events = false")
    query = "SELECT payload FROM sendonce.outbox WHERE key = %s AND payload ->> 'type' = %s"
    [row] = db.execute(query, [mail, "delivery.reported"])
    assert (row["payload"]["state"], row["payload"]["delivery"]) == ("accepted", "delivered")


def test_retention_removes_webhook_ids_and_then_statuses(enqueue, post, db, statuses):
    mail, periods = enqueue(), RetentionSettings().periods
    post(event("delivered", mail), webhook_id=mail)

    def is_kept_after(days):
        db.execute("UPDATE sendonce.webhook_ids SET at = now() - %s * interval '1 day'", [days])
        seconds = periods["webhook_ids"].total_seconds()
        db.execute("SELECT sendonce.retain('webhook_ids', %s, 10000)", [seconds])
        return db.execute("SELECT FROM sendonce.webhook_ids WHERE id = %s", [mail]).rowcount == 1

    assert (is_kept_after(2), is_kept_after(4)) == (True, False)
    assert statuses(mail) == {"to.0": "delivered"}
    db.execute(
        "UPDATE sendonce.notifications SET closed_at = '2000-01-01Z' WHERE public_id = %s",
        [mail],
    )
    db.execute("SELECT sendonce.retain('evidence', %s, 100)", [periods["evidence"].total_seconds()])
    assert statuses(mail) == {}
