from email.utils import getaddresses

import orjson
import pytest

from sendonce.consumers.mail.message import File
from sendonce.consumers.providers.contract import Outcome
from tests.providers.mail import ID, attachment, message
from tests.providers.wire import ACCEPTED, exchange

# A change to these bytes turns every retry across an upgrade into a payload conflict.
PLAIN_BYTES = (
    b'{"from":"Shop <orders@shop.example>","to":["kim@mail.example"],'
    b'"subject":"Your receipt","text":"Thank you.",'
    b'"tags":[{"name":"sendonce_id","value":"0b9f6c1e-52a7-8d34-9c10-7e5a3f2b8d61"}]}'
)
FULL_BYTES = (
    r'{"from":"\"Northwind, Ltd.\" <a@shop.example>",'
    r'"to":["Jürgen Müller <J@xn--bcher-kva.example>"],"cc":["cc@mail.example"],'
    r'"bcc":["bcc@mail.example"],"reply_to":["help@shop.example"],"subject":"注文 🎉",'
    r'"text":"a\r\n.\n\u001f","html":"<img src=\"cid:logo\">","headers":{"X-A":"1","X-B":"2"},'
    r'"attachments":[{"filename":"Reçu n°12.pdf","content_type":"application/pdf",'
    r'"content":"JVBERg=="},'
    r'{"filename":"logo.png","content_type":"image/png","content":"iVBORw==","content_id":"logo"}],'
    r'"tags":[{"name":"sendonce_id","value":"0b9f6c1e-52a7-8d34-9c10-7e5a3f2b8d61"}]}'
).encode()


def body_on_the_wire(mail):
    _, [(_, body)] = exchange(ACCEPTED, mail)
    return body


def test_the_plain_request():
    _, [(head, body)] = exchange(ACCEPTED)
    assert head.startswith("post /emails http/1.1\r\n")
    assert {
        "authorization: bearer re_sandbox",
        "content-type: application/json",
        "user-agent: sendonce",
        f"idempotency-key: {ID}",
    } <= set(head.splitlines())
    assert body == PLAIN_BYTES


def test_the_bytes_of_a_mail_with_every_field():
    mail = message(
        **{"from": "Northwind, Ltd. <a@shop.example>"},
        to=["Jürgen Müller <J@Bücher.example>"],
        cc=["cc@mail.example"],
        bcc=["bcc@mail.example"],
        reply_to=["help@shop.example"],
        subject="注文 🎉\n",
        text="a\r\n.\n\x1f",
        html='<img src="cid:logo">',
        headers={"X-B": "2", "X-A": "1"},
        attachments=[
            attachment("Reçu n°12.pdf"),
            attachment("logo.png", "iVBORw==", content_id="logo"),
        ],
    )
    assert body_on_the_wire(mail) == FULL_BYTES


@pytest.mark.parametrize(
    "name", ["Northwind, Ltd.", 'Sam "Ace" O\'Neil', "Müller, Jürgen", "A\\B (C)", "We <3: all;"]
)
def test_a_name_parses_back(name):
    body = orjson.loads(body_on_the_wire(message(to=[f"{name} <s@shop.example>"])))
    assert getaddresses(body["to"]) == [(name, "s@shop.example")]


def test_the_type_of_an_unknown_extension_is_left_to_resend():
    body = orjson.loads(body_on_the_wire(message(attachments=[attachment("clip.mov")])))
    assert body["attachments"] == [{"filename": "clip.mov", "content": "JVBERg=="}]


def test_text_arrives_intact():
    fields = {
        "subject": "👩‍👩‍👧 注文\u3000確認 \u200fשלום",
        "text": "مرحبا 🎉\n.\n" + "x" * 2000,
        "headers": {"List-Unsubscribe": f"<https://shop.example/leave?token={'a' * 120}>"},
    }
    body = orjson.loads(body_on_the_wire(message(**fields)))
    assert {name: body[name] for name in fields} == fields


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"to": ["zoë@shop.example"]}, "unsupported_address"),
        ({"from": "zoë@shop.example"}, "unsupported_address"),
        ({"to": [], "bcc": ["kim@mail.example"]}, "invalid_recipient"),
        ({"attachments": [attachment("Setup.EXE")]}, "unsupported_attachment"),
        ({"attachments": [attachment("server.crt.")]}, "unsupported_attachment"),
        ({"attachments": [attachment(content_type="image/png")]}, "unsupported_attachment"),
    ],
)
def test_refused_without_a_request(changes, reason):
    result, requests = exchange(ACCEPTED, message(**changes))
    assert (result.outcome, result.reason, requests) == (Outcome.PERMANENT, reason, [])
    assert result.note


def test_size_counts_after_base64():
    mail = message()
    mail.attachments = [File("big.pdf", "application/pdf", None, bytes(30_000_000))]
    result, requests = exchange(ACCEPTED, mail)
    assert (result.outcome, result.reason, requests) == (Outcome.PERMANENT, "message_too_large", [])
