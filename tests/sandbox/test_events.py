"""The vendors' verifiers and Anymail's parsers judge the stand-ins' events."""

import base64
import json
import smtplib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from botocore.exceptions import ClientError
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from mailgun.security import SecurityGuard
from sendgrid.helpers.eventwebhook import EventWebhook

from sendonce.sandbox.smtp.client import SandboxSmtp
from sendonce.sandbox.stack.processes import wait_until
from tests.sandbox.vendors import ID, KINDS, aws, mime, send


class Receiver(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Recorder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts = []

    def take(self, provider):
        wait_until(lambda: provider.webhook_counts()["pending"] == 0, "the events")
        posts, self.posts = self.posts, []
        return posts


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((dict(self.headers), body.decode()))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def smtp_server():
    with SandboxSmtp() as server:
        yield server


# What Anymail must find among the events of each fate.
MEANINGS = {
    "delivered": {"delivered"},
    "delayed": {"deferred"},
    "bounced": {"bounced"},
    "soft_bounced": {"bounced"},
    "complained": {"complained"},
    "failed": {"failed", "rejected"},
    "suppressed": {"rejected", "bounced"},
}


def test_anymail_verifies_the_events_and_reads_their_fates(stand_in, receiver):
    cases, ids = {}, {}
    for kind in KINDS:
        provider = stand_in(kind, webhook_url=receiver.url)
        ids[kind] = {fate: send(provider, f"{fate}@mail.example") for fate in MEANINGS}
        cases[kind] = provider.event_settings().get("webhook_secret"), receiver.take(provider)
    judge = [sys.executable, Path(__file__).with_name("anymail_judge.py")]
    done = subprocess.run(judge, input=json.dumps(cases), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    unread = []
    for kind, events in json.loads(done.stdout).items():
        for fate, meanings in MEANINGS.items():
            own = [event for event in events if event[0] == f"{fate}@mail.example"]
            assert all(message_id.startswith(ids[kind][fate]) for *_, message_id in own)
            if meanings.isdisjoint(meaning for _, meaning, _ in own):
                unread.append((kind, fate))
    # Anymail has no name for email.failed, email.suppressed or DeliveryDelay, and it calls each
    # permanent failure at Mailgun a bounce.
    assert unread == [
        ("resend", "failed"),
        ("resend", "suppressed"),
        ("ses", "delayed"),
        ("mailgun", "failed"),
    ]


def test_sendgrid_posts_arrays_that_its_sdk_verifies(stand_in, receiver):
    provider = stand_in("sendgrid", webhook_url=receiver.url, hold_webhooks=True)
    send(provider)
    provider.release_webhooks(copies=2)
    [(headers, body)] = receiver.take(provider)
    assert [event["event"] for event in json.loads(body)] == ["processed", "delivered"] * 2
    verify = EventWebhook(provider.event_settings()["webhook_secret"]).verify_signature
    proof = [headers[f"X-Twilio-Email-Event-Webhook-{name}"] for name in ("Signature", "Timestamp")]
    assert (verify(body, *proof), verify(body.strip(), *proof)) == (True, False)


def test_mailgun_signs_as_its_sdk_verifies(stand_in, receiver):
    provider = stand_in("mailgun", webhook_url=receiver.url)
    send(provider)
    key = provider.event_settings()["webhook_secret"]
    signatures = [json.loads(body)["signature"] for _, body in receiver.take(provider)]
    assert [SecurityGuard.verify_webhook(key, **one) for one in signatures] == [True, True]


def test_events_can_be_kept_to_the_mail_of_some_senders(stand_in, receiver):
    provider = stand_in("resend", webhook_url=receiver.url, webhook_senders=["a@shop.example"])
    send(provider)
    tracked = send(provider, **{"from": "a@shop.example"})
    told_of = {json.loads(body)["data"]["email_id"] for _, body in receiver.take(provider)}
    assert told_of == {tracked}


def verify_sns(envelope, names, digest):
    pem = httpx.get(envelope["SigningCertURL"], trust_env=False).content
    text = "".join(f"{name}\n{envelope[name]}\n" for name in names.split())
    key = x509.load_pem_x509_certificate(pem).public_key()
    key.verify(base64.b64decode(envelope["Signature"]), text.encode(), padding.PKCS1v15(), digest)


@pytest.mark.parametrize(("version", "digest"), [(1, hashes.SHA1()), (2, hashes.SHA256())])
def test_sns_signs_with_the_certificate_that_it_serves(stand_in, receiver, version, digest):
    provider = stand_in("ses", webhook_url=receiver.url, signature_version=version)
    aws(provider).send_email(Content={"Raw": {"Data": mime().as_bytes()}})
    assert receiver.take(provider) == [], "A mail without a configuration set has no events."
    send(provider)
    envelope = json.loads(receiver.take(provider)[0][1])
    assert envelope["SigningCertURL"].startswith(provider.event_settings()["sns_url"])
    verify_sns(envelope, "Message MessageId Subject Timestamp TopicArn Type", digest)


def test_a_subscription_is_confirmed_with_its_token(stand_in, receiver):
    provider = stand_in("ses", webhook_url=receiver.url)
    provider.request_subscription()
    envelope = json.loads(receiver.take(provider)[0][1])
    names = "Message MessageId SubscribeURL Timestamp Token TopicArn Type"
    verify_sns(envelope, names, hashes.SHA1())
    confirm = aws(provider, "sns").confirm_subscription
    topic = {"TopicArn": envelope["TopicArn"], "AuthenticateOnUnsubscribe": "true"}
    with pytest.raises(ClientError, match="InvalidParameter"):
        confirm(Token="other", **topic)
    assert confirm(Token=envelope["Token"], **topic)["SubscriptionArn"]
    assert provider.confirmation_count() == 1


def test_the_queue_keeps_an_event_until_it_is_deleted(stand_in):
    provider = stand_in("ses", event_queue=True)
    sqs = aws(provider, "sqs")
    queue = {"QueueUrl": provider.event_settings(queue=True)["events_queue_url"]}

    def receive(**options):
        return sqs.receive_message(**queue, MaxNumberOfMessages=10, **options).get("Messages", [])

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(receive, WaitTimeSeconds=20, VisibilityTimeout=0)
        send(provider)
        assert waiting.result(timeout=10)
    wait_until(lambda: provider.webhook_counts()["acknowledged"] == 2, "both events")
    messages = receive()
    events = [json.loads(json.loads(message["Body"])["Message"]) for message in messages]
    assert ([event["eventType"] for event in events], receive()) == (["Send", "Delivery"], [])
    entry = {"Id": "0", "ReceiptHandle": messages[0]["ReceiptHandle"]}
    assert sqs.delete_message_batch(**queue, Entries=[entry])["Successful"] == [{"Id": "0"}]
    attributes = sqs.get_queue_attributes(**queue, AttributeNames=["All"])["Attributes"]
    assert attributes["ApproximateNumberOfMessagesNotVisible"] == "1"


@pytest.mark.parametrize(
    ("kind", "headers"),
    [
        ("ses", {"X-SES-MESSAGE-TAGS": f"sendonce_id={ID}", "X-SES-CONFIGURATION-SET": "sendonce"}),
        ("postmark", {"X-PM-Metadata-sendonce_id": ID}),
        ("sendgrid", {"X-SMTPAPI": json.dumps({"unique_args": {"sendonce_id": ID}})}),
        ("mailgun", {"X-Mailgun-Variables": json.dumps({"sendonce_id": ID})}),
    ],
)
def test_mail_by_smtp_leads_to_the_services_events(stand_in, receiver, smtp_server, kind, headers):
    provider = stand_in(kind, webhook_url=receiver.url)
    smtp_server.report_to(provider)
    with smtplib.SMTP("127.0.0.1", smtp_server.port, "client.example") as client:
        client.send_message(mime("bounced@mail.example", headers))
    bodies = [body for _, body in receiver.take(provider)]
    assert all(ID in body for body in bodies)
    assert any("User unknown" in body for body in bodies)
    assert provider.accepted_count() == 0


def test_smtp_answers_any_reply_at_any_stage(smtp_server):
    smtp_server.reset()
    smtp_server.inject("reply", stage="dot", reply="550 5.4.5 Daily limit")
    with (
        smtplib.SMTP("127.0.0.1", smtp_server.port, "client.example") as client,
        pytest.raises(smtplib.SMTPDataError, match=r"550.*Daily limit"),
    ):
        client.send_message(mime())
    with pytest.raises(ValueError, match="stage"):
        smtp_server.inject("reply", reply="550 No")
