"""Sending through SES. botocore's signer, model and parser judge it, and so does moto."""

import asyncio
import base64
import email
import json
import os
import threading
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import boto3
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.parsers import create_parser
from botocore.session import Session
from botocore.validate import validate_parameters
from moto import mock_aws
from moto.core.botocore_stubber import BotocoreStubber
from moto.ses.models import ses_backends
from pydantic import TypeAdapter, ValidationError

from sendonce.consumers.mail import mime
from sendonce.consumers.mail.message import File, Unsendable
from sendonce.consumers.providers.contract import Scope
from sendonce.consumers.providers.registry import AnyProvider
from sendonce.consumers.providers.ses import login, request
from sendonce.consumers.providers.ses.regions import service_url
from tests.providers.mail import ID, attachment, message

REGION = "eu-west-1"
ACCOUNT = "123456789012"
TOPIC = f"arn:aws:sns:{REGION}:{ACCOUNT}:mail"
KEYS = {"access_key_id": "AKIDDUMMY", "secret_access_key": "dummy-secret"}
NO_KEYS = dict.fromkeys(KEYS)
ACCEPTED = (200, {"MessageId": "0102-abc-000000"})
BOTOCORE = Session()


@pytest.fixture(autouse=True)
def no_aws_login(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@contextmanager
def endpoint(answer):
    """A loopback server. `answer` is (status, body[, headers]), or a function that gives one."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            got = SimpleNamespace(method=self.command, path=self.path, headers=self.headers)
            got.body = body
            seen.append(got)
            status, content, *headers = answer(got) if callable(answer) else answer
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in dict(*headers, **{"Connection": "close"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.002,)).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", seen=seen)
        finally:
            server.shutdown()


def moto_answer(service):
    """Hands a request to moto's dispatcher, which picks a service by host and opens no socket."""

    def answer(got):
        url = service_url(service, REGION) + got.path
        prepared = AWSRequest(got.method, url, dict(got.headers), got.body).prepare()
        status, headers, body = BotocoreStubber().process_request(prepared)
        kept = {name: text for name, text in headers.items() if name.lower().startswith("x-amzn")}
        return status, body.encode() if isinstance(body, str) else body, kept

    return answer


def moto_client(service):
    return boto3.client(service, REGION, aws_access_key_id="dummy", aws_secret_access_key="dummy")


def settings(**keys):
    table = {"kind": "ses", "region": REGION, "configuration_set": "mail", **KEYS, **keys}
    return TypeAdapter(AnyProvider).validate_python(table)


@asynccontextmanager
async def closing(opened):
    try:
        yield opened
    finally:
        await opened.close()


def use(url, action, **keys):
    async def run():
        async with closing(settings(base_url=url, **keys).open()) as provider:
            return await action(provider)

    return asyncio.run(run())


def send(url, mail=None, **keys):
    return use(url, lambda provider: provider.send(mail or message(), 10), **keys)


def verdict(result):
    return result and f"{result.outcome} {result.reason}"


def is_signed(got, service, key="AKIDDUMMY", secret="dummy-secret"):
    """Verifies what arrived, as a server would."""
    fields = dict(
        one.split("=") for one in got.headers["authorization"].split(" ", 1)[1].split(", ")
    )
    headers = {name: got.headers[name] for name in fields["SignedHeaders"].split(";")}
    arrived = AWSRequest(got.method, f"http://{headers['host']}{got.path}", headers, got.body)
    arrived.context["timestamp"] = got.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(key, secret), service, REGION)
    text = signer.string_to_sign(arrived, signer.canonical_request(arrived))
    expected = (signer.scope(arrived), signer.signature(text, arrived))
    return (fields["Credential"], fields["Signature"]) == expected


def error(status, name, prose=""):
    return status, {"message": prose}, {"x-amzn-ErrorType": f"{name}:http://internal.example/"}


def test_the_bytes_of_a_request(monkeypatch):
    monkeypatch.setattr(mime, "format_datetime", lambda _: "Fri, 01 Jan 2027 00:00:00 +0000")
    mail = message(
        **{"from": "Shop <a@shop.example>", "to": ["b@example.com"], "bcc": ["c@example.com"]},
        subject="Hi",
        text="Grüße\n",
        html=None,
    )
    mail.tags = {"the flow": "sign up"}
    raw = (
        "Date: Fri, 01 Jan 2027 00:00:00 +0000\r\n"
        f"Message-ID: <{ID}@shop.example>\r\nX-Sendonce-Id: {ID}\r\n"
        "From: Shop <a@shop.example>\r\nTo: b@example.com\r\nSubject: Hi\r\nMIME-Version: 1.0\r\n"
        "Content-Type: text/plain; charset=utf-8\r\n"
        "Content-Transfer-Encoding: quoted-printable\r\n\r\nGr=C3=BC=C3=9Fe\r\n"
    )
    with endpoint(ACCEPTED) as ses:
        result = send(ses.url, mail)

    assert (result.outcome, result.provider_message_id) == ("accepted", "0102-abc-000000")
    (got,) = ses.seen
    assert got.body.decode() == (
        '{"Destination":{"ToAddresses":["b@example.com"],"BccAddresses":["c@example.com"]},'
        f'"Content":{{"Raw":{{"Data":"{base64.b64encode(raw.encode()).decode()}"}}}},'
        f'"EmailTags":[{{"Name":"sendonce_id","Value":"{ID}"}},'
        '{"Name":"the_flow","Value":"sign_up"}],"ConfigurationSetName":"mail"}'
    )
    operation = BOTOCORE.get_service_model("sesv2").operation_model("SendEmail")
    validate_parameters(json.loads(got.body), operation.input_shape)
    assert {"method": got.method, "requestUri": got.path} == operation.http
    assert is_signed(got, "ses")
    assert not is_signed(got, "ses", secret="another")


def test_moto_refuses_an_unverified_sender_and_takes_a_verified_one():
    mail = message(subject="Grüße", bcc=["hidden@example.com"], attachments=[attachment()])
    with mock_aws(), endpoint(moto_answer("email")) as ses:
        refused = send(ses.url, mail)
        moto_client("sesv2").create_email_identity(EmailIdentity=mail.sender.domain)
        accepted = send(ses.url, mail)
        (sent,) = ses_backends[ACCOUNT][REGION].sent_messages

    assert (verdict(refused), refused.blamed) == ("blocked sender_refused", Scope.DOMAIN)
    assert accepted.provider_message_id == sent.id
    assert "hidden@example.com" in sent.destinations
    assert sent.raw_data.isascii()
    assert "hidden" not in sent.raw_data
    assert email.message_from_string(sent.raw_data).get_payload(1).get_filename() == "receipt.pdf"


REPLIES = [
    (429, "TooManyRequestsException", "Maximum sending rate exceeded.", "throttled rate_limited"),
    (400, "ThrottlingException", "Rate exceeded", "throttled rate_limited"),
    (429, "TooManyRequestsException", "Daily message quota exceeded.", "blocked daily_quota"),
    (400, "LimitExceededException", "Daily message quota exceeded.", "blocked daily_quota"),
    (400, "LimitExceededException", "", "blocked limit_exceeded"),
    (403, "AccessDeniedException", "User is not authorized", "blocked forbidden"),
    (403, "UnrecognizedClientException", "", "blocked bad_api_key"),
    (403, "InvalidSignatureException", "The signature does not match", "blocked bad_api_key"),
    (400, "IncompleteSignature", "", "blocked bad_api_key"),
    (403, "InvalidSignatureException", "Signature expired: 2027", "blocked wrong_clock"),
    (400, "RequestExpired", "", "blocked wrong_clock"),
    (403, "ExpiredTokenException", "", "blocked login_expired"),
    (400, "AccountSuspendedException", "", "blocked account_suspended"),
    (400, "SendingPausedException", "", "blocked sending_paused"),
    (400, "MailFromDomainNotVerifiedException", "", "blocked unverified_domain"),
    (404, "NotFoundException", "", "blocked not_found"),
    (
        404,
        "NotFoundException",
        "Configuration set <a> does not exist.",
        "blocked no_configuration_set",
    ),
    (400, "MessageRejected", "Email address is not verified.", "blocked sender_refused"),
    (400, "MessageRejected", "Sending suspended for this account.", "blocked sending_paused"),
    (400, "MessageRejected", "Message contains a virus.", "permanent invalid_message"),
    (400, "BadRequestException", "Illegal address", "permanent invalid_message"),
    (400, "NeverSeenException", "", "blocked forbidden"),
    (400, "RequestAbortedException", "", "unknown unexpected_reply"),
    (500, "InternalFailure", "", "unknown server_error"),
    (503, "ThrottlingException", "", "unknown server_error"),
]


@pytest.mark.parametrize(("status", "name", "prose", "expected"), REPLIES)
def test_an_error_is_read_wherever_botocore_finds_its_name(status, name, prose, expected):
    for answer in (
        error(status, name, prose),
        (status, {"__type": f"com.amazon#{name}", "Message": prose}, {}),
        (status, {"code": name, "message": prose}, {}),
    ):
        headers = {key.lower(): value for key, value in answer[2].items()}
        raw = {"status_code": status, "headers": headers, "body": json.dumps(answer[1]).encode()}
        assert create_parser("rest-json").parse(raw, None)["Error"]["Code"] == name
        with endpoint(answer) as ses:
            assert (verdict(send(ses.url)), len(ses.seen)) == (expected, 1)


def test_every_error_in_botocores_model_has_a_row():
    shapes = BOTOCORE.get_service_model("sesv2").operation_model("SendEmail").error_shapes
    modelled = {(shape.metadata["error"]["httpStatusCode"], shape.name) for shape in shapes}
    assert modelled <= {row[:2] for row in REPLIES}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ((200, {}), "unknown no_message_id"),
        ((200, {"MessageId": "a@example.com"}), "unknown no_message_id"),
        ((400, b"<html>Bad request</html>"), "transient refused_by_proxy"),
        ((413, b""), "permanent message_too_large"),
    ],
)
def test_replies_without_a_name(answer, expected):
    with endpoint(answer) as ses:
        assert verdict(send(ses.url)) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ((200, {"SendingEnabled": True}), None),
        (error(403, "AccessDeniedException", "not authorized to perform: ses:GetAccount"), None),
        (error(403, "UnrecognizedClientException"), "blocked bad_api_key"),
        (error(403, "InvalidSignatureException"), "blocked bad_api_key"),
        (
            error(403, "AccessDeniedException", "Unable to determine service"),
            "blocked wrong_endpoint",
        ),
        ((403, b"A proxy says no"), "blocked forbidden"),
        ((200, {"SendingEnabled": False}), "blocked sending_paused"),
        ((200, b"<html>"), "blocked wrong_endpoint"),
    ],
)
def test_the_check(answer, expected):
    with endpoint(answer) as ses:
        assert verdict(use(ses.url, lambda provider: provider.check(10))) == expected
    assert [(got.path, is_signed(got, "ses")) for got in ses.seen] == [("/v2/email/account", True)]


def test_mail_that_ses_cannot_take_makes_no_request(monkeypatch):
    monkeypatch.setattr(request, "MAX_MAIL_BYTES", 4000)
    large = message()
    large.attachments = [File("a.pdf", "application/pdf", None, bytes(3000))]
    with endpoint(ACCEPTED) as ses:
        results = [send(ses.url, mail) for mail in (large, message(bcc=["jörg@example.com"]))]
    assert [result.reason for result in results] == ["message_too_large", "unsupported_address"]
    assert not ses.seen
    with pytest.raises(Unsendable):
        settings().require_sendable(large)


def test_given_keys_are_never_mixed_with_the_environments(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDENV")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "env-secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "env-token")
    with endpoint(ACCEPTED) as ses:
        send(ses.url)
        send(ses.url, **NO_KEYS)
    given, usual = ses.seen
    assert is_signed(given, "ses")
    assert "x-amz-security-token" not in given.headers
    assert is_signed(usual, "ses", "AKIDENV", "env-secret")
    assert usual.headers["x-amz-security-token"] == "env-token"


def test_a_missing_or_broken_login_blocks_without_a_request(monkeypatch):
    with endpoint(ACCEPTED) as ses:
        assert verdict(send(ses.url, **NO_KEYS)) == "blocked no_login"
        monkeypatch.setenv("AWS_PROFILE", "mistyped")
        broken = send(ses.url, **NO_KEYS)
    assert verdict(broken) == "blocked login_failed"
    assert "ProfileNotFound" in broken.note
    assert not ses.seen


@pytest.fixture
def role(monkeypatch):
    """A container's role, which gives new keys each time, once `is_open` is set."""

    def new_keys(_):
        server.is_open.wait(10)
        return 200, {
            "AccessKeyId": f"ASIA{len(server.seen)}",
            "SecretAccessKey": "role-secret",
            "Token": "role-token",
            "Expiration": (datetime.now(UTC) + server.lifetime).isoformat(),
        }

    with endpoint(new_keys) as server:
        server.is_open, server.lifetime = threading.Event(), timedelta(hours=6)
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", server.url)
        yield server


def test_a_slow_role_blocks_nothing_and_is_asked_once(role):
    async def action(provider):
        early = await asyncio.gather(*(provider.send(message(), 0.05) for _ in range(20)))
        role.is_open.set()
        return {verdict(result) for result in early}, await provider.send(message(), 10)

    with endpoint(ACCEPTED) as ses:
        early, late = use(ses.url, action, **NO_KEYS)
    assert (early, late.outcome) == ({"transient login_timeout"}, "accepted")
    assert (len(role.seen), len(ses.seen)) == (1, 1)


def test_an_expired_token_of_a_role_is_replaced(role):
    async def action(provider):
        return [await provider.send(message(), 10) for _ in range(2)]

    role.is_open.set()
    answers = [error(403, "ExpiredTokenException"), ACCEPTED]
    with endpoint(lambda _: answers.pop(0)) as ses:
        first, second = use(ses.url, action, **NO_KEYS)
    assert (verdict(first), second.outcome) == ("transient login_expired", "accepted")
    assert is_signed(ses.seen[1], "ses", "ASIA2", "role-secret")


def test_a_roles_keys_rotate_under_one_fingerprint(role, monkeypatch):
    async def action(provider):
        for _ in range(2):
            await provider.send(message(), 10)
        return provider.fingerprint

    monkeypatch.setattr(login, "REUSE_SECONDS", 0)
    role.lifetime = timedelta(seconds=30)
    role.is_open.set()
    with endpoint(ACCEPTED) as ses:
        assert use(ses.url, action, **NO_KEYS) == use(ses.url, action, **NO_KEYS)
    assert len({got.headers["authorization"].partition("/")[0] for got in ses.seen}) == 4


def test_only_lasting_keys_are_in_the_fingerprint():
    async def fingerprint(provider):
        return provider.fingerprint

    def of(key, token=None):
        return use("http://127.0.0.1:1", fingerprint, access_key_id=key, session_token=token)

    assert of("AKID1") != of("AKID2")
    assert of("ASIA1", "one") == of("ASIA2", "two")


@pytest.mark.parametrize("region", ["eu-west-1", "us-gov-west-1", "cn-north-1", "eusc-de-east-1"])
def test_default_hosts_are_botocores(region):
    endpoints = BOTOCORE.get_component("data_loader").load_data("endpoints")["partitions"]
    (domain,) = (one["dnsSuffix"] for one in endpoints if region in one["regions"])
    assert settings(region=f" {region.upper()}\n").base_url == f"https://email.{region}.{domain}"


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"region": "evil.example/"}, "must be an AWS region"),
        ({"secret_access_key": " "}, "needs both"),
        ({**NO_KEYS, "session_token": "token"}, "needs both"),
        ({"configuration_set": "a\r\nBcc: b"}, "configuration set's name"),
        ({"configuration_set": None, "topic_arn": TOPIC}, "needs configuration_set"),
        ({"topic_arn": f"{TOPIC}.fifo"}, "standard SNS topic"),
        ({"sns_url": "https://sns.example"}, "needs topic_arn"),
        ({"topic_arn": TOPIC, "sns_url": "http://sns.example"}, "in the clear"),
        ({"events_queue_url": "arn:aws:sqs:eu-west-1:123456789012:mail"}, "must be a URL"),
        ({"events_queue_url": "https://sqs.example"}, "must be whole"),
    ],
)
def test_faulty_settings_name_their_cause(keys, advice):
    with pytest.raises(ValidationError, match=advice) as raised:
        settings(**keys)
    assert "dummy-secret" not in str(raised.value)


def test_smtp_takes_the_configuration_set_and_the_events():
    queue_url = f"https://sqs.us-east-2.amazonaws.com/{ACCOUNT}/mail"
    smtp = settings(
        kind="smtp", service="ses", url="smtp://127.0.0.1", region=None, events_queue_url=queue_url
    )
    mail = message()
    mail.tags = {"a,b": "c=d"}
    assert smtp.smtp_headers(mail) == {
        "X-SES-MESSAGE-TAGS": f"sendonce_id={ID}, a_b=c_d",
        "X-SES-CONFIGURATION-SET": "mail",
    }
    assert (smtp.service_name, smtp.has_events, smtp.queue_region) == ("ses", True, "us-east-2")
