"""Resend's API over plain HTTP: keys, rights, limits and errors."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from sendonce.operations.configuration.tenants import set_tenant
from sendonce.outbox.model import MEGABYTE
from sendonce.sandbox.stack.processes import wait_until
from sendonce.server.problems import Problem
from sendonce.server.resend.emails import translate
from tests.records import EMAIL
from tests.server.conftest import TESTER

PERMISSIVE = {"x-batch-validation": "Permissive"}


def send(api, key=None, **changes):
    return api.post(
        "/emails", json=EMAIL | changes, headers={"Idempotency-Key": key} if key else {}
    )


def error(response):
    assert response.headers["content-type"] == "application/json"
    body = response.json()
    assert body.keys() == {"statusCode", "name", "message"}
    assert body["statusCode"] == response.status_code
    return response.status_code, body["name"]


def file(content):
    return {"attachments": [{"filename": "a.bin", "content": content}]}


def test_a_key_lasts_24_hours_from_its_first_use(api, records, stored, db):
    def at_once():
        with ThreadPoolExecutor(12) as threads:
            answers = threads.map(lambda _: send(api, "k", scheduled_at="in 1 hour"), range(12))
            [only] = {answer.json()["id"] for answer in answers}
        return only

    now = datetime.now(UTC)
    records.advance_clock(seconds=(now.replace(hour=23, minute=59) - now).total_seconds())
    send(api, "forgotten")
    first = at_once()
    for step in (timedelta(minutes=2), timedelta(hours=23, minutes=56)):
        records.advance_clock(seconds=step.total_seconds())
        assert at_once() == first
        assert error(send(api, "k", scheduled_at="in 2 hours"))[1] == "invalid_idempotent_request"
    records.advance_clock(minutes=2)
    assert at_once() != first
    assert stored() == 3
    assert db.execute("SELECT count(*) FROM sendonce.request_keys").fetchone()["count"] == 1


def test_a_key_that_another_server_is_committing_is_waited_for(api, db, tenant):
    request = json.dumps([{"first": 1, "last": 1, "key": "k", "digest": "of another body"}])
    arguments = [[tenant], [json.dumps({"email": EMAIL})], request]
    waits = "SELECT FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"
    with ThreadPoolExecutor() as threads, db.transaction():
        db.execute("SELECT sendonce.submit_requests(%s, %s, %s)", arguments)
        answer = threads.submit(send, api, "k")
        wait_until(lambda: db.execute(waits).rowcount, "the request to wait")
        db.execute("COMMIT AND CHAIN")
    assert error(answer.result()) == (409, "invalid_idempotent_request")


def test_a_refusal_leaves_the_key_free_and_a_batch_is_one_request(api, stored):
    assert send(api, "k", to="nobody").status_code == 422

    def batch(*emails):
        return api.post("/emails/batch", json=emails, headers={"Idempotency-Key": "k"})

    assert batch(EMAIL, EMAIL | {"to": "nobody"}).status_code == 422
    assert batch(EMAIL, EMAIL).json() == batch(dict(reversed(EMAIL.items())), EMAIL).json()
    for other in (batch(EMAIL), batch(EMAIL, EMAIL, EMAIL), send(api, "k")):
        assert error(other) == (409, "invalid_idempotent_request")
    assert stored() == 2


def test_a_batch_may_overdraw_the_budget_and_then_waits_whole(api, db, tenant, stored):
    set_tenant(db, tenant, {"submission_rate": 1}, TESTER)
    assert len(api.post("/emails/batch", json=[EMAIL] * 100).json()["data"]) == 100
    refused = api.post("/emails/batch", json=[EMAIL] * 2, headers=PERMISSIVE)
    assert error(refused) == (429, "rate_limit_exceeded")
    assert 60 < int(refused.headers["retry-after"]) <= 100
    assert stored() == 100


def test_what_cannot_be_honoured_is_refused_by_name(api, stored):
    twice = [{"name": "a", "value": value} for value in "12"]
    cases = [
        ({"template": {"id": "welcome"}}, "validation_error", "template"),
        ({"topic_id": "news"}, "validation_error", "topic_id"),
        ({"replyTo": "a@shop.example"}, "validation_error", "replyTo"),
        ({"envelope_from": "a@shop.example"}, "validation_error", "envelope_from"),
        ({"scheduled_at": "tomorrow at 9am"}, "validation_error", "time zone"),
        ({"tags": twice}, "validation_error", "tags"),
        ({"headers": {"data": [1]}}, "validation_error", "headers"),
        ({"to": [f"{n}@mail.example" for n in range(51)]}, "validation_error", "50"),
        ({"from": "nobody"}, "invalid_from_address", "from"),
        ({"text": None}, "missing_required_field", "html"),
        ({"attachments": [{"path": str(api.base_url)}]}, "invalid_attachment", "path"),
        ({"attachments": [{"content": "", "digest": "0" * 64}]}, "invalid_attachment", "digest"),
        *[(file(bad), "invalid_attachment", "content") for bad in ("é", [256], [[1]], [0.5], 7)],
    ]
    for changes, name, word in cases:
        answer = send(api, **changes)
        assert error(answer) == (422, name), changes
        assert word in answer.json()["message"]
    assert stored() == 0


def test_only_the_first_of_many_faults_is_described():
    unknown = dict.fromkeys(map(str, range(1000)), 1)
    for changes in ({"tags": [1] * 1000}, {"tags": [unknown]}, unknown):
        with pytest.raises(Problem) as raised:
            translate(EMAIL | changes, caller=None, store_above=0)
        assert raised.value.__context__.error_count() < 10


def test_every_error_has_resends_shape(api, server, db):
    def with_header(name, value):
        return api.post("/emails/batch", json=[EMAIL], headers={name: value})

    with server.client("none") as anonymous:
        del anonymous.headers["authorization"]
        assert error(send(anonymous)) == (401, "missing_api_key")
    assert error(api.get("/emails/no-id")) == (404, "not_found")
    assert error(api.get("/emails/no-id/attachments")) == (404, "not_found")
    assert error(api.delete("/emails")) == (405, "method_not_allowed")
    assert error(api.post("/emails", content="{")) == (400, "validation_error")
    assert error(with_header("Idempotency-Key", "k" * 257)) == (400, "invalid_idempotency_key")
    assert error(with_header("x-batch-validation", "lax")) == (400, "validation_error")
    assert error(api.post("/emails/batch", content=b" " * 12 * MEGABYTE))[0] == 413
    for body in ([], EMAIL, [7], [EMAIL] * 101):
        assert error(api.post("/emails/batch", json=body)) == (422, "validation_error")

    db.execute("ALTER TABLE sendonce.listed_mail RENAME TO away")
    try:
        answer = send(api)
    finally:
        db.execute("ALTER TABLE sendonce.away RENAME TO listed_mail")
    assert (*error(answer), answer.headers["retry-after"]) == (503, "application_error", "2")


def test_a_token_keeps_its_limits(api, server, make_token, tenant, records):
    own = f"/emails/{send(api).json()['id']}"
    change = {"scheduled_at": "in 1 day"}
    with server.client(make_token("another")) as other:
        for answer in (other.get(own), other.patch(own, json=change), other.post(f"{own}/cancel")):
            assert error(answer) == (404, "not_found")
        assert other.get("/emails").json()["data"] == []
        assert other.get("/emails", params={"after": own[-36:]}).status_code == 422

    grants = {"sender_domains": ["shop.example"], "policies": ["urgent"]}
    with server.client(make_token(tenant, scopes=["send", "read"], **grants)) as narrow:
        reads = (narrow.get(own), narrow.get("/emails"))
        for answer in (*reads, narrow.patch(own, json=change), narrow.post(f"{own}/cancel")):
            assert error(answer) == (401, "restricted_api_key")
        assert records.status(send(narrow).json()["id"])["policy"] == "urgent"
        foreign = {"from": "a@bank.example"}
        assert error(send(narrow, **foreign)) == (403, "validation_error")
        some = narrow.post("/emails/batch", json=[EMAIL | foreign, EMAIL], headers=PERMISSIVE)
        assert [one["index"] for one in some.json()["errors"]] == [0]
        # Without the scope `upload`, files stay with the mail, which takes 5 MB.
        assert send(narrow, **file("A" * 7 * MEGABYTE)).status_code == 422
    assert send(api, **file("A" * 7 * MEGABYTE)).status_code == 200


def test_a_file_is_the_same_in_every_form(api, db):
    content = bytes(range(256)) * 300
    forms = [
        base64.encodebytes(content).decode(),
        list(content),
        {"type": "Buffer", "data": list(content)},
    ]
    quoted = '{"content": [1, 2]}'
    query = "SELECT email FROM sendonce.contents WHERE ref = sendonce.ref_of(%s)"
    for form in forms:
        body = json.dumps(EMAIL | {"text": quoted} | file(form), indent=1).encode("utf-8-sig")
        answer = api.post("/emails", content=body)
        email = db.execute(query, [answer.json()["id"]]).fetchone()["email"]
        assert base64.b64decode(email["attachments"][0]["content"]) == content
        assert email["text"] == quoted


def test_erasure_and_retention_reach_the_list(api, db):
    sent = send(api).json()["id"]
    db.execute("SELECT sendonce.erase_mail(%s::uuid[], false, 'tester', NULL)", [[sent]])
    for answer in (api.get("/emails"), api.get(f"/emails/{sent}")):
        assert "canceled" in answer.text
        assert not any(word in answer.text for word in ("kim", "receipt", "Thank"))
    refs = "sendonce.refs_of(%s::uuid[])"
    with db.transaction():
        db.execute("SET LOCAL search_path = sendonce")
        db.execute(f"SELECT purge_mail({refs}, 'infinity')", [[sent]])
    assert not db.execute(
        f"SELECT FROM sendonce.listed_mail WHERE ref = ANY ({refs})", [[sent]]
    ).rowcount
