import uuid

import pytest

from sendonce.sandbox.stack.processes import wait_until
from tests.cli.conftest import bare_cli  # noqa: F401
from tests.server.conftest import refusal


@pytest.fixture
def cli(bare_cli, installation, monkeypatch):  # noqa: F811
    monkeypatch.setenv("SENDONCE_CONFIG", str(installation.config_path))
    return bare_cli


def test_a_token_is_created_listed_and_revoked_on_the_record(cli, server, db):
    create = ("token", "create", "billing", "--any-sender-domain")
    printed = cli.run(*create, "--tenant", " acme ", "--actor", "ops")
    [secret] = printed.splitlines()
    assert "is taken" in cli.refusal(*create, "--service")
    assert "may send as anybody" in cli.run("token", "list")
    [listed] = [row for row in cli.report("token", "list") if row["name"] == "billing"]
    assert (listed["tenant"], listed["scopes"]) == ("acme", ["cancel", "read", "send", "upload"])

    with server.client(secret) as client:
        assert client.submit().status_code == 202
        cli.run("token", "revoke", "billing", "--actor", "ops")
        wait_until(lambda: client.submit().status_code == 401, "the revocation", 5)
    assert "billing" not in cli.run("token", "list")
    assert "billing" in cli.run("token", "list", "--all")
    assert "No token in use" in cli.refusal("token", "revoke", "billing")

    changes = db.execute("SELECT * FROM sendonce.changes WHERE actor = 'ops'").fetchall()
    assert [change["event"] for change in changes] == ["token.created", "token.revoked"]
    assert secret[-32:] not in str([changes, db.execute("TABLE sendonce.tokens").fetchall()])


def test_doubtful_options_make_no_token(cli):
    for options, advice in [
        ([], "exactly one"),
        (["--service", "--tenant", "acme"], "exactly one"),
        (["--tenant", "*", "--any-sender-domain"], "cannot be *"),
        (["--tenant", "acme"], "--sender-domain shop.example"),
        (["--service"], "--any-sender-domain"),
        (["--service", "--any-sender-domain", "--sender-domain", "a.example"], "not both"),
        (["--service", "--any-sender-domain", "--policy", "typo"], "bulk, default"),
        (["--operator", "--any-sender-domain"], "do not apply"),
        (["--service", "--read-only"], "--scope read"),
        (["--operator", "--scope", "send"], "do not apply"),
        (["--service", "--sender-domain", "*.shop.example"], "one whole domain"),
    ]:
        assert advice in cli.refusal("token", "create", "doubtful", *options)
    assert "doubtful" not in cli.run("token", "list")


def test_only_a_token_with_the_scope_gets_in(server, make_token, tenant, stored):
    for secret, expected in [
        ("sendonce_unknown", (401, "invalid_token")),
        (make_token(kind="operator"), (403, "operator_token")),
        (make_token(tenant, scopes=[]), (403, "missing_scope")),
    ]:
        with server.client(secret) as client:
            path = f"/v1/notifications/{uuid.uuid4()}"
            answers = [client.submit(), client.upload(b"x"), client.get(path)]
            answers.append(client.post(f"{path}/cancel"))
        assert {refusal(answer)[:2] for answer in answers} == {expected}
    assert stored() == 0


def test_no_tenant_reads_cancels_attaches_or_sends_as_another(
    api, server, make_token, tenant, records, db, stored
):
    digest = api.upload(b"confidential").json()["digest"]
    report = {"attachments": [{"filename": "report.pdf", "digest": digest}]}
    ours = api.submit(email=report).json()["id"]

    with server.client(make_token("neighbour")) as other:
        unknown = other.get(f"/v1/notifications/{uuid.uuid4()}")
        assert unknown.status_code == 404
        assert other.get(f"/v1/notifications/{ours}").text == unknown.text
        assert other.post(f"/v1/notifications/{ours}/cancel").text == unknown.text
        assert refusal(other.submit(email=report))[:2] == (422, "attachment_missing")
        assert other.submit().json()["id"] != ours
        other.headers["Sendonce-Tenant"] = tenant
        for answer in (other.submit(), other.upload(b"x"), other.get(f"/v1/notifications/{ours}")):
            assert refusal(answer) == (403, "wrong_tenant", "Sendonce-Tenant")

    assert db.execute("SELECT FROM sendonce.cancellations WHERE target = %s", [ours]).rowcount == 0
    assert (stored(), records.outcome(ours)) == (1, ("queued", None))
    assert records.events(ours) == ["message.accepted", "attachment.bound"]


def test_a_service_names_the_tenant_in_each_request(server, make_token, api, tenant):
    with server.client(make_token(kind="service")) as service:
        assert refusal(service.submit()) == (400, "invalid_header", "Sendonce-Tenant")
        service.headers["Sendonce-Tenant"] = tenant
        location = service.submit().headers["location"]
        service.headers["Sendonce-Tenant"] = "neighbour"
        assert service.get(location).status_code == 404
    assert api.get(location).json()["tenant"] == tenant


def test_sender_domains_are_compared_as_the_worker_reads_them(cli, server, tenant):
    options = ["--tenant", tenant, "--sender-domain", " @Bücher.Example"]
    with server.client(cli.run("token", "create", "books", *options).strip()) as client:
        for sender, status in [
            ("Shop <orders@BÜCHER.example>", 202),
            ("orders@xn--bcher-kva.example", 202),
            ("orders@shop.example", 403),
            ("orders@mail.bücher.example", 403),
            ('"orders@bücher.example" <orders@shop.example>', 403),
            ("orders@shop.example, <orders@bücher.example>", 422),
        ]:
            as_header = {"from": "a@bücher.example", "headers": {"sENDER": sender}}
            for email in ({"from": sender}, as_header):
                assert client.submit(uuid.uuid4().hex, email).status_code == status, email


def test_a_service_is_held_to_its_domains_and_policies(cli, server, tenant, stored):
    options = ["--service", "--sender-domain", "shop.example", "--policy", " Bulk"]
    with server.client(cli.run("token", "create", "news", *options).strip()) as client:
        client.headers["Sendonce-Tenant"] = tenant
        for asked in ({}, {"policy": "urgent"}):
            assert refusal(client.submit(**asked)) == (403, "policy_not_allowed", "policy")
        others = "ceo@other.example"
        headers = [{"headers": {name: others}} for name in ("Return-Path", "x-sender", "Author")]
        for email in ({"from": others}, *headers):
            assert refusal(client.submit(email=email, policy="bulk"))[1] == "sender_not_allowed"
        assert stored() == 0
        assert client.submit(email={"reply_to": [others]}, policy="BULK ").status_code == 202


def test_a_token_that_cannot_send_needs_no_domain(cli):
    cli.run("token", "create", "watcher", "--service", "--scope", "read")
    [line] = [one for one in cli.run("token", "list").splitlines() if "watcher" in one]
    assert "any" not in line
