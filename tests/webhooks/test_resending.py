"""Mail that the provider accepted and did not deliver: its reason, and sending it again."""

import json
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest

from sendonce.operations.decision import Decision
from sendonce.operations.metrics import status_metrics
from sendonce.operations.status import read_status
from sendonce.operations.support.resending import resend
from sendonce.sandbox.stack.processes import wait_until
from tests.webhooks.conftest import HARD, KIM, LEE, SAM, event

QUOTA = {"reason": "reached_daily_quota"}
WHY = ("--note", "Quota raised", "--actor", "ops")


@pytest.fixture
def failed(enqueue, worker, post):
    """A mail that the provider took, and then failed for those in `whom`."""

    def make(whom=(KIM,), **email):
        mail = enqueue(**email)
        worker.run()
        post(event("failed", mail, list(whom), failed=QUOTA))
        return mail

    return make


@pytest.fixture
def send_again(cli, capsys):
    def send(mail):
        capsys.readouterr()  # The worker's log is no part of the report.
        [result] = cli.report("resend", mail, *WHY)
        return result["verdict"], result["copies"]

    return send


@pytest.fixture
def copies_sent(worker, provider):
    """Runs the worker, and gives the recipients of all but the first mail at the provider."""

    def read():
        worker.run()
        bodies = [row.body for row in provider.ledger(bodies=True)[1:]]
        lists = [{key: one[key] for key in ("to", "cc", "bcc") if one.get(key)} for one in bodies]
        return sorted(lists, key=str)

    return read


@pytest.mark.parametrize(
    ("kind", "cause", "reason"),
    [
        ("failed", {"failed": QUOTA}, "reached_daily_quota"),
        ("failed", {"failed": {"reason": f"No mail for {KIM}\0\ud800"}}, None),
        (
            "suppressed",
            {"suppressed": {"type": "OnAccountList", "message": KIM}},
            "on_account_list",
        ),
        ("bounced", {"bounce": HARD | {"subType": "NoEmail"}}, "no_email"),
    ],
)
def test_a_cause_is_kept_as_a_code_and_its_prose_with_the_content(
    enqueue, post, cli, records, kind, cause, reason
):
    mail = enqueue()
    post(event(kind, mail, **cause))
    story = cli.report("show", mail)
    assert [(one["status"], one["reason"]) for one in story["deliveries"]] == [(kind, reason)]
    assert records.details(mail, "delivery.reported")[0].get("reason") == reason
    assert "example" not in json.dumps(story["timeline"])
    assert ("k***@" in (story["note"] or "")) == (KIM in str(cause))


def test_many_failed_mails_alert_until_they_are_sent_again(
    enqueue, worker, provider, server, cli, db, records, tenant
):
    def alerting():
        metrics = {family.name: family for family in status_metrics("shop", read_status(db))}
        samples = metrics["sendonce_provider_failures"].samples
        return sum(one.value for one in samples if one.labels["reason"] == QUOTA["reason"])

    before = alerting()
    provider.configure(webhook_url=f"{server.url}/webhooks/main", fates={KIM: "failed"})
    mails = [enqueue() for _ in range(3)]
    enqueue(to=[LEE])
    worker.run()
    wait_until(lambda: alerting() == before + 3, "the failures", 10)
    assert "failed, reached_daily_quota" in cli.run("status")

    provider.configure(fates={})
    chosen = ("resend", "--reason", " Reached daily quota", "--tenant", tenant)
    assert "Would be queued again: 3 of 3" in cli.run(*chosen, "--dry-run")
    assert "--note" in cli.refusal(*chosen)
    assert "--status" in cli.refusal("resend", "--tenant", tenant, *WHY)
    assert "Queued again: 3 of 3" in cli.run(*chosen, *WHY)
    assert "Skipped 3: It has been sent again already" in cli.run(*chosen, *WHY)
    worker.run()
    assert (alerting(), len(provider.ledger())) == (before, 7)
    [resent] = records.details(mails[0], "message.resent")
    assert records.details(resent["copy_id"], "message.copied") == [
        {"actor": "ops", "note": "Quota raised", "original_id": mails[0]}
    ]


def test_a_copy_has_the_originals_content_and_terms(
    records, db, worker, post, provider, cli, tenant, send_again, tmp_path
):
    folder = tmp_path / "total"
    folder.mkdir()
    (folder / "subject.txt").write_text("Receipt")
    (folder / "body.txt").write_text("Total {{ total }}")
    cli.run("template", "push", folder)
    email = {"subject": None, "text": None, "template": "total", "data": {"total": 7}}
    email["attachments"] = [{"filename": "a.txt", "content": "aGk="}]
    email["tags"] = {"flow": "receipt"}
    terms = {"tenant": tenant, "group_name": "g", "correlation_id": "c", "policy": "urgent"}
    [mail] = records.enqueue_many(1, email=email, expires_at="2999-01-01T00:00Z", **terms)
    worker.run()
    post(event("failed", mail, failed=QUOTA))
    (folder / "body.txt").write_text("Changed")
    cli.run("template", "push", folder)

    _, [copy] = send_again(mail)
    worker.run()
    first, second = (row.body | {"tags": None} for row in provider.ledger(bodies=True))
    assert (second, second["text"]) == (first, "Total 7")
    tags = [row.body["tags"][1:] for row in provider.ledger(bodies=True)]
    assert tags == [[{"name": "flow", "value": "receipt"}]] * 2
    same = (*terms, "expires_at", "group_id", "template_version")
    assert [records.status(copy)[one] for one in same] == [
        records.status(mail)[one] for one in same
    ]
    assert records.status(copy)["key"] == "key-0#sendonce-copy-1"


def test_a_copy_waits_for_the_access_check(failed, send_again, copies_sent, records, db):
    mail = failed()
    db.execute(
        """UPDATE sendonce.contents SET access = '{"user": 12}' WHERE ref = sendonce.ref_of(%s)""",
        [mail],
    )
    _, [copy] = send_again(mail)
    assert copies_sent() == []
    assert records.outcome(copy) == ("queued", "access_check_not_configured")


@pytest.mark.parametrize(
    ("email", "whom", "expected"),
    [
        ({"to": [KIM, LEE], "cc": [KIM, SAM]}, [KIM, SAM], [{"to": [KIM], "cc": [SAM]}]),
        ({"cc": [LEE], "bcc": [SAM]}, [LEE, SAM], [{"to": [LEE], "bcc": [SAM]}]),
        ({"bcc": [LEE, SAM]}, [LEE, SAM], [{"to": [LEE]}, {"to": [SAM]}]),
        ({"cc": ["jo@Ü.example"]}, ["jo@xn--tda.example"], [{"to": ["jo@xn--tda.example"]}]),
    ],
)
def test_only_those_who_missed_it_get_a_copy(
    failed, send_again, copies_sent, email, whom, expected
):
    mail = failed(whom, **email)
    assert [send_again(mail)[0] for _ in range(2)] == ["resent", "already_resent"]
    assert copies_sent() == expected


@pytest.mark.parametrize("order", [1, -1])
def test_a_bounce_beside_a_delivery_gets_no_copy(enqueue, post, send_again, order):
    mail = enqueue()
    away = event("bounced", mail, bounce={"type": "Transient"})
    for body in [event("delivered", mail), away][::order]:
        post(body)
    assert send_again(mail) == ("nobody_missed_it", [])


def test_a_late_delivery_stops_the_copy(failed, post, send_again, copies_sent, records):
    mail = failed([KIM, LEE], to=[KIM, LEE])
    _, [copy] = send_again(mail)
    post(event("delivered", mail, LEE))
    assert (copies_sent(), records.outcome(copy)) == ([], ("cancelled", "original_delivered"))
    send_again(mail)
    assert copies_sent() == [{"to": [KIM]}]


def test_cancelling_the_first_mail_stops_a_copy_of_its_copy(
    failed, post, send_again, copies_sent, records, db, tenant
):
    mail = failed()
    _, [copy] = send_again(mail)
    copies_sent()
    post(event("failed", copy, failed=QUOTA))
    _, [second] = send_again(copy)
    db.execute("SELECT sendonce.cancel(%s, %s)", [records.status(mail)["key"], tenant])
    assert len(copies_sent()) == 1
    assert records.outcome(second) == ("cancelled", "cancelled_by_application")


@pytest.mark.parametrize(
    ("verdict", "statement"),
    [
        (
            "expired",
            "UPDATE sendonce.notifications SET expires_at = now() WHERE ref = sendonce.ref_of(%s)",
        ),
        ("cancelled", "SELECT sendonce.cancel(key, tenant) FROM sendonce.status WHERE id = %s"),
        ("content_removed", "SELECT sendonce.erase_mail(ARRAY[%s::uuid], false, 'ops', 'Asked')"),
    ],
)
def test_stale_mail_is_not_sent_again(failed, send_again, db, verdict, statement):
    mail = failed()
    db.execute("SET session_replication_role = replica")  # Past the guards.
    db.execute(statement, [mail])
    assert send_again(mail) == (verdict, [])


def test_a_suppressed_address_gets_what_it_missed_once_it_is_lifted(
    enqueue, worker, post, cli, tenant, send_again, provider
):
    bounced = enqueue()
    worker.run()
    post(event("bounced", bounced, bounce=HARD))
    mails = [bounced, enqueue(cc=[LEE]), enqueue(to=[SAM, KIM])]
    worker.run()
    assert [send_again(mail)[0] for mail in mails] == ["suppressed"] * 3
    cli.run("suppression", "remove", KIM, "--tenant", tenant, *WHY)
    copies = [send_again(mail)[1][0] for mail in mails]
    worker.run()
    sent = {row.notification_id: row.body for row in provider.ledger(bodies=True)}
    addressed = [(sent[copy]["to"], sent[copy].get("cc")) for copy in copies]
    assert addressed == [([KIM], None), ([KIM], [LEE]), ([KIM], None)]


def test_two_operators_at_once_make_one_copy(failed, application, db, copies_sent):
    ids, why = [UUID(failed())], Decision("ops", "Quota raised")
    is_blocked = "SELECT FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor() as pool:
        with db.transaction():
            resend(db, ids, why)
            second = pool.submit(resend, application, ids, why)
            wait_until(lambda: db.execute(is_blocked).rowcount, "the second to wait", 10)
        assert second.result(10)[0].verdict == "already_resent"
    assert copies_sent() == [{"to": [KIM]}]
