"""The vendors' SDKs judge the stand-ins' requests, replies and lookups."""

import json

import httpx
import pytest
import resend
from botocore.exceptions import ClientError
from postmark.exceptions import PostmarkAPIException
from python_http_client.exceptions import HTTPError as SendGridError
from requests import HTTPError as MailgunError

from tests.sandbox import vendors
from tests.sandbox.vendors import ID, KIM, KINDS, aws, mime, send

OTHER_ID = ID[:-1] + "2"
FOUR = KINDS[1:]


def refusal(action):
    """What the vendor's SDK makes of the reply."""
    with pytest.raises((ClientError, PostmarkAPIException, SendGridError, MailgunError)) as caught:
        action()
    match error := caught.value:
        case ClientError():
            return error.response["Error"]["Code"]
        case PostmarkAPIException():
            return error.error_code
        case SendGridError():
            return error.status_code, error.to_dict["errors"][0]["field"]
        case _:
            return error.response.status_code


@pytest.mark.parametrize("kind", KINDS)
def test_a_mail_reaches_the_ledger_and_the_inbox(stand_in, kind):
    provider = stand_in(kind)
    mail_id = send(provider)
    [row] = provider.ledger(bodies=True)
    assert (row.id, row.notification_id, row.tags) == (mail_id, ID, {"sendonce_id": ID})
    assert (row.sender, row.to, row.subject) == (vendors.SENDER, [KIM], vendors.SUBJECT)
    with httpx.Client(base_url=provider.url, trust_env=False, follow_redirects=True) as client:
        assert vendors.SUBJECT in client.get("/").text
        assert "a.pdf" in client.get(f"/inbox/{mail_id}").text
        assert vendors.HTML in client.get(f"/inbox/{mail_id}/html").text
        assert client.get(f"/inbox/{mail_id}/files/0").content == vendors.FILE


def test_mailgun_takes_mime(stand_in):
    provider = stand_in("mailgun")
    with vendors.mailgun(provider) as sdk:
        sdk.mimemessage.create(
            data={"to": f"{KIM}, bo@mail.example", "v:sendonce_id": ID},
            files={"message": ("message.mime", mime().as_bytes())},
            domain="shop.example",
        )
    [row] = provider.ledger(bodies=True)
    assert (row.to, row.recipients, row.notification_id) == ([KIM], [KIM, "bo@mail.example"], ID)
    assert row.body["html"].strip() == vendors.HTML


@pytest.mark.parametrize(
    ("fault", "replies"),
    [
        ("server_error", ["InternalFailure", 101, (500, None), 500]),
        ("rate_limit", ["TooManyRequestsException", 429, (429, None), 429]),
        ("daily_quota", ["TooManyRequestsException", None, (401, None), 429]),
        ("monthly_quota", [None, 405, (401, None), None]),
        ("bad_key", ["UnrecognizedClientException", 10, (401, None), 401]),
        ("unverified_domain", ["MessageRejected", 400, (403, "from"), 403]),
        ("invalid", ["BadRequestException", 300, (400, "personalizations.0.to"), 400]),
        ("conflict_409", [None] * 4),
    ],
)
def test_a_fault_gives_the_reply_of_each_service(stand_in, fault, replies):
    for kind, expected in zip(FOUR, replies, strict=True):
        provider = stand_in(kind)
        if expected is None:
            with pytest.raises(ValueError, match=f"has no fault {fault}"):
                provider.inject(fault)
        else:
            provider.inject(fault, times=None)
            assert refusal(lambda: send(provider)) == expected  # noqa: B023
            assert provider.accepted_count() == 0


_TWICE = [{"to": [{"email": KIM}], "cc": [{"email": KIM.upper()}]}]
_HTML_FIRST = [{"type": "text/html", "value": "a"}, {"type": "text/plain", "value": "a"}]


@pytest.mark.parametrize(
    ("kind", "changes", "expected"),
    [
        ("ses", {"tag": "order:42"}, "BadRequestException"),
        ("ses", {"ConfigurationSetName": "other"}, "NotFoundException"),
        ("ses", {"Destination": {"ToAddresses": ["zoë@mail.example"]}}, "BadRequestException"),
        ("ses", {"Destination": {"BccAddresses": [KIM] * 51}}, "BadRequestException"),
        ("postmark", {"tag": "x" * 81}, 300),
        ("postmark", {"MessageStream": "other"}, 1235),
        ("postmark", {"Cc": "Lee, Kim <lee@mail.example>"}, 300),
        ("sendgrid", {"personalizations": _TWICE}, (400, "personalizations.0")),
        ("sendgrid", {"content": _HTML_FIRST}, (400, "content")),
        ("sendgrid", {"headers": {"Reply-To": KIM}}, (400, "headers")),
        ("sendgrid", {"attachments": []}, (400, "attachments")),
        ("mailgun", {"to": "kim"}, 400),
        ("mailgun", {"tag": "x" * 16_001}, 400),
    ],
)
def test_validation(stand_in, kind, changes, expected):
    provider = stand_in(kind)
    assert refusal(lambda: send(provider, **changes)) == expected
    assert provider.accepted_count() == 0


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("ses", "UnrecognizedClientException"),
        ("postmark", 10),
        ("sendgrid", (401, None)),
        ("mailgun", 401),
    ],
)
def test_an_unknown_key_is_refused(stand_in, kind, expected):
    assert refusal(lambda: send(stand_in(kind, api_keys=["other"]))) == expected


@pytest.mark.parametrize("wrong", [{"aws_secret_access_key": "x"}, {"region_name": "eu-west-1"}])
def test_ses_verifies_the_signature(stand_in, wrong):
    assert refusal(aws(stand_in("ses"), **wrong).get_account) == "InvalidSignatureException"


def test_ses_counts_its_rate_in_recipients(stand_in):
    provider = stand_in("ses", rate=3)
    send(provider, Destination={"ToAddresses": [f"p{n}@mail.example" for n in range(50)]})
    assert refusal(lambda: send(provider)) == "TooManyRequestsException"


def test_the_reads_that_try_a_key(stand_in):
    ses = aws(stand_in("ses", rate=14))
    assert ses.get_account()["SendQuota"]["MaxSendRate"] == 14
    found = ses.get_configuration_set_event_destinations(ConfigurationSetName="sendonce")
    assert "BOUNCE" in found["EventDestinations"][0]["MatchingEventTypes"]
    assert refusal(lambda: ses.get_configuration_set(ConfigurationSetName="a b")) == (
        "NotFoundException"
    )
    postmark = stand_in("postmark")
    assert vendors.postmark(postmark, lambda client: client.server.get()).name == "Sandbox"
    assert vendors.postmark(postmark, lambda client: client.stream.get("outbound")).id == "outbound"
    scopes = vendors.sendgrid_api(stand_in("sendgrid", send_only=True)).client.scopes.get()
    assert scopes.to_dict == {"scopes": ["mail.send"]}
    with vendors.mailgun(stand_in("mailgun")) as sdk:
        domain = sdk.domains.get(domain_name="shop.example")
    assert domain.json()["domain"]["state"] == "active"


def find_at_resend(provider):
    details = (resend.Emails.get(one["id"]) for one in resend.Emails.list()["data"])
    return [one["id"] for one in details if one["tags"][0]["value"] == ID]


def find_at_postmark(provider):
    page = vendors.postmark(
        provider, lambda client: client.outbound.list(metadata={"sendonce_id": ID})
    )
    return [message.message_id for message in page.items]


def find_at_sendgrid(provider):
    logs = vendors.sendgrid_api(provider).client.logs
    query = f"to_email = '{KIM}' AND sg_message_id_created_at > TIMESTAMP \"2025-01-01T00:00:00Z\""
    listed = logs.post(request_body={"query": query}).to_dict["messages"]
    details = (logs._(one["sg_message_id"]).get().to_dict for one in listed)
    ours = (one for one in details if one["custom_args"]["sendonce_id"] == ID)
    return [one["sg_message_id"].partition(".")[0] for one in ours]


def find_at_mailgun(provider):
    values = [{"label": ID, "value": ID}]
    condition = {"attribute": "user_variables", "comparator": "contains", "values": values}
    request = {"events": ["accepted"], "filter": {"AND": [condition]}}
    with vendors.mailgun(provider) as sdk:
        reply = sdk.analytics_logs.create(
            data=json.dumps(request), headers={"Content-Type": "application/json"}
        )
    reply.raise_for_status()
    return [item["message"]["headers"]["message-id"] for item in reply.json()["items"]]


@pytest.mark.parametrize(
    ("kind", "find"),
    [
        ("resend", find_at_resend),
        ("postmark", find_at_postmark),
        ("sendgrid", find_at_sendgrid),
        ("mailgun", find_at_mailgun),
    ],
)
def test_a_lookup_finds_our_mail_once_it_is_indexed(stand_in, kind, find):
    provider = stand_in(kind, lookup_delay=60)
    ours, _ = send(provider), send(provider, tag=OTHER_ID)
    assert (find(provider), provider.lookup_count()) == ([], 1)
    provider.configure(lookup_delay=0)
    assert (find(provider), len(provider.requests())) == ([ours], 2)
    provider.configure(send_only=True)
    with pytest.raises(Exception, match=r"only send|token|40[13]"):
        find(provider)


def test_resend_pages_both_ways_within_the_rate(stand_in):
    provider = stand_in("resend")
    ids = [send(provider) for _ in range(5)]

    def page(**cursor):
        found = resend.Emails.list({"limit": 2, **cursor})
        return [ids.index(one["id"]) for one in found["data"]], found["has_more"]

    assert page() == ([4, 3], True)
    assert page(after=ids[2]) == ([1, 0], False)
    provider.configure(rate=0.01)
    assert page(before=ids[0]) == ([2, 1], True)
    with pytest.raises(resend.exceptions.RateLimitError):
        send(provider)
