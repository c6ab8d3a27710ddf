"""Resend's official SDKs, with nothing changed but URL and key, against a server and a worker."""

import base64
import json
import os
import subprocess
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest
import resend
from resend import exceptions

from sendonce.operations.configuration.tenants import set_tenant
from tests.records import EMAIL
from tests.server.conftest import TESTER

FILE = bytes([0, 1, 127, 128, 255])


@pytest.fixture(scope="module", autouse=True)
def worker(installation):
    installation.start("worker")


@pytest.fixture(autouse=True)
def python_sdk(monkeypatch, server, make_token, tenant):
    monkeypatch.setattr(resend, "api_url", server.url)
    monkeypatch.setattr(resend, "api_key", make_token(tenant))


@pytest.fixture
def sent_once(records, running_provider):
    """Waits for these mails, and returns the files that the provider got with the first."""

    def wait(*ids):
        for one in ids:
            records.wait_for(one, "accepted")
        held = [row for row in running_provider.ledger(bodies=True) if row.notification_id in ids]
        assert sorted(row.notification_id for row in held) == sorted(ids)
        [first] = [row.body for row in held if row.notification_id == ids[0]]
        return [base64.b64decode(file["content"]) for file in first.get("attachments", ())]

    return wait


def failure(call, *arguments):
    with pytest.raises(exceptions.ResendError) as raised:
        call(*arguments)
    return type(raised.value), raised.value.code, raised.value.error_type


def test_node_makes_every_call(server, sent_once, stored):
    variables = {
        "NODE_PATH": os.environ["SENDONCE_TEST_NODE_MODULES"],
        "RESEND_BASE_URL": server.url,
        "RESEND_API_KEY": resend.api_key,
    }
    command = [os.environ["SENDONCE_TEST_NODE"], Path(__file__).with_name("resend_sdk.cjs")]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sent_once(*json.loads(done.stdout)) == [FILE, FILE]
    assert stored() == 5


def test_python_sends_and_gets(sent_once, db):
    large = FILE * 220_000
    files = [
        {"filename": "a.bin", "content": list(large)},
        {"filename": "b.png", "content": base64.b64encode(FILE).decode(), "content_id": "logo"},
    ]
    email = EMAIL | {"cc": "lee@mail.example", "attachments": files}
    sent = resend.Emails.send(email, {"idempotency_key": "python"})["id"]
    assert resend.Emails.send(email, {"idempotency_key": "python"})["id"] == sent
    assert sent_once(sent) == [large, FILE]
    in_store = "SELECT count(*) FROM sendonce.attachment_uses WHERE ref = sendonce.ref_of(%s)"
    assert db.execute(in_store, [sent]).fetchone()["count"] == 2

    expected = EMAIL | {"object": "email", "cc": [email["cc"]], "bcc": [], "last_event": "sent"}
    assert expected.items() <= resend.Emails.get(sent).items()
    assert failure(resend.Emails.cancel, sent)[1:] == (422, "validation_error")


def test_python_reschedules_and_cancels(sent_once, records):
    later = EMAIL | {"scheduled_at": "in 1 hour"}
    moved, withdrawn = resend.Emails.send(later)["id"], resend.Emails.send(later)["id"]
    wait = datetime.fromisoformat(resend.Emails.get(moved)["scheduled_at"]) - datetime.now(UTC)
    assert 3400 < wait.total_seconds() <= 3600

    assert resend.Emails.cancel(withdrawn)["id"] == withdrawn
    assert resend.Emails.update({"id": moved, "scheduled_at": "now"})["id"] == moved
    sent_once(moved)
    assert records.wait_for(withdrawn, "cancelled")["attempts"] == 0


def test_python_sends_batches_and_lists(sent_once, stored):
    mixed = [EMAIL, EMAIL | {"to": "nobody"}, EMAIL | {"subject": ""}, EMAIL]
    assert failure(resend.Batch.send, mixed)[0] is exceptions.ValidationError
    assert stored() == 0
    options = {"batch_validation": "permissive", "idempotency_key": "batch"}
    some, again = resend.Batch.send(mixed, options), resend.Batch.send(mixed, options)
    assert [error["index"] for error in some["errors"]] == [1, 2]
    assert (some["data"], some["errors"]) == (again["data"], again["errors"])

    ids = [one["id"] for one in some["data"] + resend.Batch.send([EMAIL] * 3)["data"]][::-1]
    sent_once(*ids)

    def page(**options):
        found = resend.Emails.list(options)
        return [one["id"] for one in found["data"]], found["has_more"]

    assert page() == (ids, False)
    assert page(limit=2) == (ids[:2], True)
    assert page(limit=3, after=ids[1]) == (ids[2:], False)
    assert page(limit=2, before=ids[3]) == (ids[1:3], True)


def test_python_raises_its_own_errors(db, tenant, stored):
    send = resend.Emails.send
    assert failure(send, {"to": "kim@mail.example"})[0] is exceptions.MissingRequiredFieldsError
    assert failure(send, EMAIL | {"template": {"id": "x"}})[0] is exceptions.ValidationError
    assert failure(resend.Emails.get, str(uuid.uuid4()))[1:] == (404, "not_found")
    assert failure(resend.Emails.list, {"limit": 101})[0] is exceptions.ValidationError
    assert failure(resend.Domains.list)[1:] == (404, "not_found")

    set_tenant(db, tenant, {"submission_rate": 0.01}, TESTER)
    key = {"idempotency_key": "once"}
    send(EMAIL, key)
    assert failure(send, EMAIL | {"text": "Other"}, key)[1:] == (409, "invalid_idempotent_request")
    assert failure(send, EMAIL)[0] is exceptions.RateLimitError
    resend.api_key = "re_dummy"
    assert failure(send, EMAIL)[0] is exceptions.InvalidApiKeyError
    assert stored() == 1
