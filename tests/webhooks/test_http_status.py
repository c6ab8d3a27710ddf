"""What the HTTP API tells of each recipient."""

from tests.webhooks.conftest import HARD, KIM, LEE, SAM, event


def test_a_recipient_has_a_reason_or_was_withheld(
    enqueue, worker, post, cli, server, make_token, tenant
):
    cli.run("suppression", "add", LEE, "--tenant", tenant)
    mail = enqueue(to=[KIM, LEE, SAM])
    worker.run()
    post(event("bounced", mail, KIM, bounce=HARD | {"subType": "NoEmail"}))
    with server.client(make_token(tenant)) as api:
        assert api.get(f"/v1/notifications/{mail}").json()["deliveries"] == [
            {"recipient": "to.0", "status": "bounced", "reason": "no_email"},
            {"recipient": "to.1", "status": "withheld", "reason": None},
        ]
