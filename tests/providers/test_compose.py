import base64

import pytest

from sendonce.consumers.mail.message import File, Mailbox, Unsendable
from tests.providers.mail import attachment, message


def people(count, domain="mail.example"):
    return [f"person{number}@{domain}" for number in range(count)]


def test_an_address_gets_one_copy_in_its_most_visible_field():
    mail = message(
        to=["Kim <kim@mail.example>", "kim@mail.example"],
        cc=["ana@bücher.example"],
        bcc=["KIM@Mail.Example", "ana@xn--bcher-kva.example", "bo@mail.example"],
    )
    assert mail.to == [Mailbox("Kim", "kim@mail.example")]
    assert mail.cc == [Mailbox("", "ana@xn--bcher-kva.example")]
    assert mail.bcc == [Mailbox("", "bo@mail.example")]


def test_repeats_do_not_count_towards_fifty_recipients():
    assert len(message(to=people(50), bcc=people(50)).to) == 50


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r", " \r\n\t", "\u2028", "\x85"])
def test_line_breaks_never_start_a_header(line_break):
    text = f"One{line_break}Two{line_break}"
    mail = message(subject=text, headers={"X-Note": text}, attachments=[attachment(text)])
    assert mail.subject == mail.headers["X-Note"] == mail.attachments[0].filename == "One Two"


@pytest.mark.parametrize(
    "encode",
    [base64.b64encode, base64.encodebytes, lambda raw: base64.b64encode(raw).rstrip(b"=")],
)
def test_base64_plain_wrapped_or_unpadded(encode):
    content = bytes(range(256))
    mail = message(attachments=[attachment("Reçu n°12.pdf", encode(content).decode())])
    assert mail.attachments == [File("Reçu n°12.pdf", "application/pdf", None, content)]


@pytest.mark.parametrize(
    ("filename", "declared", "content_type"),
    [
        ("SCAN.JPG", None, "image/jpeg"),
        ("scan.jpg", "Image/JPG", "image/jpeg"),
        ("receipt.pdf", "application/octet-stream", "application/pdf"),
        ("orders.csv", "text/plain;charset=utf-8", "text/csv; charset=utf-8"),
        ("invite.ics", "text/calendar; method=REQUEST", "text/calendar; method=REQUEST"),
        ("model.glb", "model/gltf-binary", "model/gltf-binary"),
        ("model.glb", None, "application/octet-stream"),
    ],
)
def test_content_types(filename, declared, content_type):
    mail = message(attachments=[attachment(filename, content_type=declared)])
    assert mail.attachments[0].content_type == content_type


@pytest.mark.parametrize("typed", ["logo", "<logo>", "cid:logo"])
def test_content_ids(typed):
    mail = message(attachments=[attachment("logo.png", content_id=typed)])
    assert mail.attachments[0].content_id == "logo"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"from": "Shop"}, "invalid_sender"),
        ({"reply_to": ["help@"]}, "invalid_sender"),
        ({"to": []}, "invalid_recipient"),
        ({"bcc": ["bo@mail.example", "kim"]}, "invalid_recipient"),
        ({"cc": people(50)}, "too_many_recipients"),
        ({"headers": {"Bcc ": "bo@mail.example"}}, "invalid_header"),
        ({"headers": {"X-A\r\nBcc": "bo@mail.example"}}, "invalid_header"),
        ({"attachments": [attachment(" \n")]}, "invalid_attachment"),
        ({"attachments": [attachment(content="not base64!")]}, "invalid_attachment"),
        ({"attachments": [attachment(content="reçu")]}, "invalid_attachment"),
        ({"attachments": [attachment(content_type="pdf")]}, "invalid_attachment"),
        ({"attachments": [attachment(content_id="a\r\nb")]}, "invalid_attachment"),
    ],
)
def test_refusals_name_the_field(changes, reason):
    with pytest.raises(Unsendable) as refusal:
        message(**changes)
    assert (refusal.value.reason, [refusal.value.field]) == (reason, list(changes))
