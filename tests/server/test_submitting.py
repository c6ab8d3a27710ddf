import json
import socket
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from sendonce.operations.configuration.tenants import set_tenant
from sendonce.outbox import Email, enqueue
from sendonce.sandbox.stack.processes import wait_until
from tests.records import EMAIL
from tests.server.conftest import TESTER, Server, refusal

BODY = json.dumps({"email": EMAIL | {"text": "Grüße"}}, indent=2, ensure_ascii=False)


def attached(**attachment):
    return {"attachments": [{"filename": "report.pdf", **attachment}]}


def test_a_submission_is_stored_and_read_without_its_content(api, records, tenant):
    answer = api.submit("clé-1".encode(), policy="Urgent", send_at="2031-01-31 09:00+01:00")
    assert (answer.status_code, answer.json()["created"]) == (202, True)
    assert records.enqueue("clé-1", tenant=tenant) == answer.json()["id"]

    read = api.get(answer.headers["location"])
    status = read.json()
    assert (status["state"], status["policy"]) == ("queued", "urgent")
    assert status["send_at"] == "2031-01-31T08:00:00Z"
    assert [event["event"] for event in status["timeline"]] == ["message.accepted"]
    assert not any(word in read.text for word in ("clé", "kim", "receipt", "Thank", "orders"))


def test_tags_are_stored_with_the_content_and_never_read_back(api, db):
    answer = api.submit("tagged", email=EMAIL | {"tags": {"flow": "signup"}})
    query = "SELECT email -> 'tags' AS tags FROM sendonce.contents WHERE ref = sendonce.ref_of(%s)"
    assert db.execute(query, [answer.json()["id"]]).fetchone() == {"tags": {"flow": "signup"}}
    assert "signup" not in api.get(answer.headers["location"]).text


def test_a_client_that_disconnects_after_acceptance_gets_the_same_id(server, api, stored, records):
    body = BODY.encode()
    head = (
        f"POST /v1/notifications HTTP/1.1\r\nHost: sendonce\r\nContent-Length: {len(body)}\r\n"
        f"Authorization: {api.headers['authorization']}\r\nIdempotency-Key: raw\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head.encode() + body)
        wait_until(stored, "the commit")

    repeat = api.submit_raw(body)
    assert (repeat.status_code, repeat.json()["created"], stored()) == (202, False, 1)
    assert records.outcome(repeat.json()["id"]) == ("queued", None)
    assert records.events(repeat.json()["id"]) == ["message.accepted"]


def test_other_content_under_a_key_is_a_conflict(api, records):
    first = api.submit().json()["id"]
    assert refusal(api.submit(email={"text": "Other"})) == (409, "key_reused", "Idempotency-Key")
    assert records.events(first) == ["message.accepted", "message.conflict"]


def test_a_body_saved_on_windows_is_the_same_submission(api):
    first = api.submit_raw(BODY.encode()).json()["id"]
    for encoding in ("utf-8-sig", "utf-16"):
        saved = BODY.replace("\n", "\r\n").encode(encoding)
        assert api.submit_raw(saved).json() == {"id": first, "created": False}
    assert "not UTF-8" in api.submit_raw(BODY.encode("cp1252")).json()["detail"]


REFUSED = [
    ({"email": {"to": "kim@mail"}}, "invalid_recipient", "email.to"),
    ({"email": {"from": "Shop"}}, "invalid_sender", "email.from"),
    (
        {"email": {"cc": [f"{n}@mail.example" for n in range(50)]}},
        "too_many_recipients",
        "email.cc",
    ),
    ({"email": {"reply_to": ["a@mail.example"] * 101}}, "too_many_recipients", "email.reply_to"),
    ({"email": {"headers": {"Bcc": "a@mail.example"}}}, "invalid_field", "email.headers"),
    ({"email": attached(digest="0" * 64)}, "attachment_missing", "email.attachments"),
    (
        {"email": attached(filename="a.exe", content="")},
        "unsupported_attachment",
        "email.attachments",
    ),
    (
        {"email": {"subject": None, "text": None, "template": "x"}},
        "invalid_field",
        "email.template",
    ),
    ({"policy": "unheard-of"}, "invalid_field", "policy"),
    ({"send_at": "2031-01-31T09:00"}, "invalid_field", "send_at"),
    ({"expires_at": "0001-01-01T00:00+05:00"}, "invalid_field", "expires_at"),
    ({"tenant": "another"}, "invalid_field", "tenant"),
]


@pytest.mark.parametrize(("changes", "code", "field"), REFUSED)
def test_a_refusal_names_the_field_and_stores_nothing(api, stored, changes, code, field):
    assert refusal(api.submit(**changes)) == (422, code, field)
    assert stored() == 0


def test_a_repeat_outlives_the_budget_and_the_attachment(api, db, tenant, installation, stored):
    set_tenant(db, tenant, {"submission_rate": 0.01}, TESTER)
    digest = api.upload(tenant.encode()).json()["digest"]
    first = api.submit(email=attached(digest=digest)).json()["id"]
    [copy] = installation.config_path.parent.rglob(digest)
    copy.unlink()

    refused = api.submit("second")
    assert refusal(refused)[:2] == (429, "submission_budget_spent")
    assert 60 < int(refused.headers["retry-after"]) <= 100
    assert api.submit(email=attached(digest=digest)).json() == {"id": first, "created": False}
    assert refusal(api.submit("third", attached(digest=digest)))[1] == "attachment_missing"
    assert stored() == 1


def test_the_budget_holds_across_processes(server, installation, make_token, tenant, stored, db):
    other, secret = Server(installation), make_token(tenant)
    with db.transaction():
        [row] = db.execute("SELECT pg_get_functiondef('sendonce.clock'::regproc) AS running")
        db.execute(
            "CREATE OR REPLACE FUNCTION sendonce.clock() RETURNS timestamptz "
            "RETURN '2030-01-01Z'::timestamptz"
        )
    installation.run("tenant", "set", "*", "--submission-rate", 10)
    try:
        listed = installation.report("tenant", "list")
        with (
            server.client(secret) as one,
            other.client(secret) as two,
            ThreadPoolExecutor(8) as pool,
        ):
            answers = list(pool.map(lambda n: (one, two)[n % 2].submit(f"key-{n}"), range(40)))
    finally:
        db.execute(row["running"])
        set_tenant(db, "*", {"submission_rate": None}, TESTER)
        other.process.kill()
    assert {row["submission_rate"] for row in listed if row["name"] == "*"} == {10}
    assert sorted(answer.status_code for answer in answers) == [202] * 10 + [429] * 30
    assert stored() == 10


def test_a_held_key_and_bad_submissions_leave_the_others_alone(api, database_url, tenant, stored):
    def submit(number):
        return api.submit(f"key-{number}", policy="default" if number % 4 else "unheard-of")

    with psycopg.connect(database_url) as application, ThreadPoolExecutor(9) as pool:
        receipt = enqueue(application, key="held", tenant=tenant, email=Email.from_document(EMAIL))
        held = pool.submit(api.submit, "held")
        answers = [answer.status_code for answer in pool.map(submit, range(40))]
        assert answers == [422, 202, 202, 202] * 10
        assert refusal(held.result())[:2] == (503, "key_held")
    assert api.submit("held").json() == {"id": str(receipt.id), "created": False}
    assert stored() == 31


def test_each_submission_of_one_commit_has_its_own_verdict(db, database_url, tenant, stored):
    items = [
        json.dumps({"key": key, "email": EMAIL | {"text": text}})
        for key, text in [("a", "1"), ("held", "1"), ("b", "\0"), ("a", "1"), ("a", "2"), ("c", "")]
    ]
    with psycopg.connect(database_url) as application:
        enqueue(application, key="held", tenant=tenant, email=Email.from_document(EMAIL))
        [row] = db.execute("CALL sendonce.server_submit(%s, %s, '[]', NULL)", [[tenant] * 6, items])
        application.rollback()
    verdicts = [one["verdict"] for one in row["answer"]]
    assert verdicts == ["created", "held", "invalid", "repeat", "conflict", "created"]
    assert stored() == 2


def test_an_outage_is_a_503_and_the_log_holds_no_mail(api, pooler, server):
    assert api.submit("secret-key-1").status_code == 202
    pooler.kill()
    try:
        refused = api.submit("secret-key-2")
        assert api.get("/healthz?to=kim@mail.example").status_code == 200
    finally:
        pooler.start()
    assert refusal(refused)[:2] == (503, "database_unavailable")
    assert refused.headers["retry-after"] == "2"
    assert api.submit("secret-key-2").json()["created"]

    log = server.process.log_text()
    assert "database.unavailable" in log
    assert not any(word in log for word in ("secret-key", "kim@", api.headers["authorization"][7:]))


def submit_batch(api, *changes):
    mails = [{"key": f"k{n}", "email": EMAIL} | change for n, change in enumerate(changes)]
    return api.post("/v1/notifications/batch", json={"notifications": mails})


def test_a_batch_is_stored_whole_or_not_at_all(api, stored):
    first = api.submit("k0").json()["id"]
    cases = [
        ({"policy": "unknown"}, 422, "invalid_field", "policy"),
        ({"email": EMAIL | {"to": "nobody"}}, 422, "invalid_recipient", "email.to"),
        ({"key": ""}, 422, "invalid_field", "key"),
        ({"key": "k1", "email": EMAIL | {"text": "Other"}}, 409, "key_reused", "key"),
    ]
    for change, status, code, field in cases:
        expected = (status, code, f"notifications.2.{field}")
        assert refusal(submit_batch(api, {}, {}, change)) == expected
    assert refusal(submit_batch(api, *[{}] * 101))[:2] == (422, "invalid_field")
    assert stored() == 1

    repeat, new = submit_batch(api, {"policy": "urgent"}, {}).json()["notifications"]
    assert (repeat["id"], repeat["created"], repeat["differs"]) == (first, False, ["policy"])
    assert (new["created"], stored()) == (True, 2)


def test_mail_is_moved_until_it_is_replaced(api, server, make_token, tenant):
    first = api.submit("first", replace_key="reset", expires_at="2031-01-01T00:00Z")
    path, later = first.headers["location"], {"send_at": "2032-01-31T09:00:00Z"}
    moved = api.post(f"{path}/reschedule", json=later)
    assert (moved.status_code, moved.json()["expires_first"]) == (202, True)
    assert api.get(path).json()["send_at"] == later["send_at"]

    with server.client(make_token(tenant, scopes=["send"])) as narrow:
        assert refusal(narrow.submit(replace_key="reset"))[1] == "missing_scope"
        assert refusal(narrow.post(f"{path}/reschedule", json=later))[1] == "missing_scope"
    with server.client(make_token("another")) as other:
        assert refusal(other.post(f"{path}/reschedule", json=later))[1] == "not_found"

    api.submit("second", replace_key="reset")
    assert refusal(api.post(f"{path}/reschedule", json=later))[:2] == (409, "not_waiting")
    assert api.post(f"{path}/cancel").json()["state"] == "cancelled"
    assert api.submit("first", replace_key="reset").json()["cancelled"] is True


def test_the_trace_comes_from_the_body_or_else_the_header(api, db):
    header, own = (f"00-{digit * 32}-{digit * 16}-01" for digit in "12")
    query = "SELECT traceparent FROM sendonce.contents WHERE ref = sendonce.ref_of(%s)"
    api.headers["traceparent"] = header
    for answer, expected in [
        (api.submit("header"), header),
        (api.submit("body", traceparent=own), own),
        (api.submit("malformed", traceparent=7), header),
        (api.post("/emails", json=EMAIL), header),
    ]:
        assert db.execute(query, [answer.json()["id"]]).fetchone()["traceparent"] == expected
