"""A Django message has the same recipients, headers and parts from sendonce as from Django."""

import email
import email.policy
from email.header import Header
from email.mime.application import MIMEApplication
from email.mime.image import MIMEImage
from email.mime.message import MIMEMessage

import pytest
from django.core.mail import EmailMultiAlternatives
from django.utils.translation import gettext_lazy

from sendonce.consumers.mail.compose import compose
from sendonce.consumers.mail.mime import mime_bytes
from sendonce.outbox import Alternative, Attachment, Email
from sendonce.outbox.django import EmailBackend
from tests.outbox.django_warnings import attaching_mime_base
from tests.outbox.mail import rows
from tests.outbox.test_drivers import with_django

KIM, SAM = "kim@mail.example", "sam@mail.example"
ICS = "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nSUMMARY:Café\r\nEND:VCALENDAR\r\n"
HTML = ('<img src="cid:our logo">', "text/html")
GENERATED = ("date", "message-id", "x-sendonce-id", "mime-version")


@pytest.fixture(autouse=True)
def connection(database_url):
    with with_django(False, database_url) as (connection, _):
        connection.set_autocommit(True)
        yield


def message(**changes):
    fields = {"subject": "Hi", "body": "Hello", "from_email": "shop@shop.example", "to": [KIM]}
    return EmailMultiAlternatives(**fields | changes)


def part(mime, **headers):
    for name, value in headers.items():
        mime[name.replace("_", "-")] = value
    return mime


def cases():
    pdf = MIMEApplication(b"%PDF", "pdf", name="Reçu.pdf")
    pdf.add_header("Content-Disposition", "attachment", filename="Reçu.pdf")
    logo = part(MIMEImage(b"\x89PNG", "png"), Content_ID="<our logo>", X_Attachment_Id="1")
    html_first = message(body="<p>", alternatives=[("Hello", "text/plain")])
    html_first.content_subtype = "html"
    earlier = message(body="Grüße", headers={"Message-ID": "<1@shop.example>"}).message()
    return {
        "local": message(from_email="root@localhost", to=["root", '"kim lee"@corp.local']),
        "list": message(headers={"To": "Zoë <news@shop.example>", "Cc": f"Team: {SAM};"}),
        "only cc": message(to=[], cc=[KIM, SAM]),
        "only bcc": message(to=[], bcc=[KIM]),
        "twice": message(cc=[KIM], reply_to=[f"{KIM}, Sam <{SAM}>"]),
        "sender": message(headers={"Sender": "Zoë <z@shop.example>", "X-Note": "Grüße"}),
        "encoded": message(subject=Header("Grüße", "utf-8").encode()),
        "empty": message(subject="", body=""),
        "only a file": message(body="", attachments=[("empty.bin", b"", None)]),
        "invitation": message(alternatives=[HTML, (ICS, "text/calendar; method=REQUEST")]),
        "amp": message(alternatives=[("<p>", "text/x-amp-html"), HTML, ("Again", "text/plain")]),
        "html first": html_first,
        "parts": message(alternatives=[HTML], attachments=[logo, part(pdf, Content_ID="<pdf>")]),
        "types": message(attachments=[("a.txt", b"\xff", None), (None, "é", "text/csv")]),
        "forwarded": message(
            attachments=[MIMEMessage(earlier), ("a.eml", earlier, "message/rfc822")]
        ),
    }


def meaning(raw):
    """The headers and the parts, as a reader decodes them."""

    def headers(one):
        left_out = (*GENERATED, "content-type", "content-transfer-encoding", "content-disposition")
        return {name: str(value) for name, value in one.items() if name.lower() not in left_out}

    def content(one):
        given = None if one.is_multipart() else one.get_content()
        # Django 6 ends each text with a line break, and 5.2 does not.
        return given.replace("\r\n", "\n").removesuffix("\n") if isinstance(given, str) else given

    mail = email.message_from_bytes(raw, policy=email.policy.default)
    return headers(mail), [
        (one.get_content_type(), one.get_filename(), one.is_attachment(), content(one))
        + ((headers(one),) if one is not mail else ({},))
        for one in mail.walk()
        if one.get_content_maintype() != "multipart"
    ]


def sent(db, given):
    earlier = {row["ref"] for row in rows(db, "contents")}
    assert EmailBackend().send_messages([given]) == 1
    return [
        compose("id", row["email"]) for row in rows(db, "contents") if row["ref"] not in earlier
    ]


def test_each_kind_means_what_it_does_from_django(db):
    with attaching_mime_base():
        messages = cases()
    for name, given in messages.items():
        copies = sent(db, given)
        recipients = [address for copy in copies for address in copy.recipients]
        assert sorted(recipients) == sorted(set(given.recipients())), name
        theirs = meaning(given.message().as_bytes())
        for copy in copies:
            assert not copy.hides_recipients, name
            assert meaning(mime_bytes(copy, "Tue, 01 Jan 2030 09:00:00 +0000")) == theirs, name


def test_none_as_a_reply_address_raises(db):
    with pytest.raises(ValueError, match="Reply-To"):
        sent(db, message(reply_to=[SAM, None]))
    assert not rows(db, "contents")


def test_what_an_api_gets_of_the_same(db):
    [invitation] = sent(db, message(alternatives=[(ICS, "text/calendar"), HTML]))
    assert (invitation.calendar, invitation.html) == ((ICS, "REQUEST"), HTML[0])
    assert invitation.alternatives == []
    [generic] = sent(db, message(attachments=[("a.pdf", b"", "binary/octet-stream")]))
    assert generic.attachments[0].content_type == "application/pdf"
    [bouncing] = sent(db, message(headers={"From": SAM}))
    assert (bouncing.sender.address, bouncing.envelope_from) == (SAM, "shop@shop.example")


def test_lazy_text_anywhere_in_an_email_is_its_text():
    def built(text):
        return Email(
            **{name: text(KIM) for name in ("sender", "to", "subject", "text", "html", "shown_to")},
            cc=[text(SAM)],
            locale=text("de"),
            calendar=text(ICS),
            headers={text("X-Note"): text("Note")},
            alternatives=[Alternative(content_type=text("text/markdown"), text=text("Hi"))],
            attachments=[Attachment(filename=text("a.pdf"), content=b"", content_id=text("a"))],
        )

    assert (
        built(gettext_lazy).to_document() == built(lambda one: str(gettext_lazy(one))).to_document()
    )
