import base64
import email
import email.policy
from email.header import decode_header, make_header
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendonce.consumers.mail.message import Unsendable
from sendonce.consumers.mail.mime import mime_bytes
from tests.providers.mail import ID, attachment, message

DATE = "Tue, 01 Jan 2030 09:00:00 +0000"
GOLDEN = f"""\
Date: {DATE}
Message-ID: <{ID}@shop.example>
X-Sendonce-Id: {ID}
From: Shop <orders@shop.example>
To: kim@mail.example
Subject: =?utf-8?b?UmXDp3U=?=
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="=_mixed"

--=_mixed
Content-Type: text/plain; charset=utf-8
Content-Transfer-Encoding: quoted-printable

Thank you.=

--=_mixed
Content-Type: application/pdf
Content-Transfer-Encoding: base64
Content-Disposition: attachment; filename*=utf-8''Re%C3%A7u.pdf

JVBERg==

--=_mixed--
"""


def test_the_bytes_stand_still():
    mail = message(subject="Reçu", bcc=["bo@mail.example"], attachments=[attachment("Reçu.pdf")])
    assert mime_bytes(mail, DATE) == GOLDEN.replace("\n", "\r\n").encode()


def test_a_callers_date_and_message_id_are_not_doubled():
    raw = mime_bytes(message(headers={"date": DATE, "Message-Id": "<1@shop.example>"}), "now")
    assert (raw.lower().count(b"date:"), raw.lower().count(b"message-id:")) == (1, 1)


def test_a_header_that_fits_no_line_is_refused():
    with pytest.raises(Unsendable, match="invalid_header"):
        mime_bytes(message(headers={"X-Long": "x" * 1000}), DATE)


texts = st.lists(st.sampled_from([*"a .=?\t\né注🎉", "=?utf-8?q?a?=", "x" * 74, "\n--=_mixed"]))


@given(texts.map("".join), texts.map("".join))
def test_any_subject_and_text_parse_back(subject, text):
    mail = message(subject=subject, text=text)
    raw = mime_bytes(mail, DATE)
    parsed = email.message_from_bytes(raw, policy=email.policy.default)
    assert parsed["Subject"] == mail.subject
    assert parsed.get_content().replace("\r\n", "\n") == text
    assert raw.isascii()
    assert max(map(len, raw.split(b"\r\n"))) <= 998


def parse(**changes):
    raw = mime_bytes(message(**changes), DATE)
    assert max(map(len, raw.split(b"\r\n"))) <= 998
    assert raw.count(b"\n") == raw.count(b"\r") == raw.count(b"\r\n")
    return email.message_from_bytes(raw, policy=email.policy.default)


def layout(part):
    if part.get_content_maintype() != "multipart":
        return part.get_content_type()
    return {part.get_content_subtype(): [layout(inner) for inner in part.iter_parts()]}


def written(name, value):
    """The header on one line, as it is on the wire."""
    return dict(parse(headers={name: value}).raw_items())[name].replace("\r\n", "")


def file_of(content, filename, **fields):
    return attachment(filename, base64.b64encode(content).decode(), **fields)


@given(texts.map("".join), texts.map("".join))
def test_any_name_and_filename_parse_back(name, filename):
    typed = f"=?utf-8?b?{base64.b64encode(name[:150].encode()).decode()}?= <kim@mail.example>"
    changes = {"to": [typed], "attachments": [attachment(filename)]}
    mail, parsed = message(**changes), parse(**changes)
    [file] = parsed.iter_attachments()
    assert file.get_filename("attachment") == mail.attachments[0].filename
    # The newer parser puts a space between the encoded words of a name.
    [(phrase, address)] = email.utils.getaddresses(
        [dict(parsed.raw_items())["To"].replace("\r\n", "")]
    )
    assert (str(make_header(decode_header(phrase))), address) == mail.to[0]


@pytest.mark.parametrize(
    ("name", "value", "on_the_wire"),
    [
        ("Sender", "Zoë <z@bücher.example>", "=?utf-8?b?Wm/Dqw==?= <z@xn--bcher-kva.example>"),
        (
            "Disposition-Notification-To",
            "a@x.example, Zoë <z@x.example>",
            "a@x.example, {} <z@x.example>",
        ),
        ("Mail-Followup-To", "Zoë: a@x.example;", "{} : a@x.example;"),
        ("List-Id", '"Zoë" <news.shop.example>', "{} <news.shop.example>"),
        (
            "List-Unsubscribe",
            "<https://x.example/é?a=%20> (Zoë)",
            "<https://x.example/%C3%A9?a=%20> ({})",
        ),
        ("In-Reply-To", "<1@x.example> (Zoë)", "<1@x.example> ({})"),
        ("X-Note", "Zoë", "{}"),
    ],
)
def test_only_names_are_encoded_in_headers_with_structure(name, value, on_the_wire):
    assert written(name, value) == on_the_wire.format("=?utf-8?b?Wm/Dqw==?=")


def test_long_identifiers_stay_whole_and_begin_on_the_first_line():
    identifiers = " ".join(f"<{letter * 90}@shop.example>" for letter in "abcdefghijklm")
    assert written("References", identifiers) == identifiers
    assert not dict(parse(headers={"References": identifiers}).raw_items())["References"][
        0
    ].isspace()


def test_the_layout_of_an_invitation():
    calendar = "BEGIN:VCALENDAR\nMETHOD:REQUEST\nSUMMARY:Café\nEND:VCALENDAR\n"
    files = [attachment(content_id="receipt"), attachment("logo.png", content_id="our logo")]
    amp = {"content_type": "text/x-amp-html", "text": "<p>"}
    parsed = parse(html="<p>", calendar=calendar, attachments=files, alternatives=[amp])
    related = {"related": ["text/html", "image/png"]}
    forms = {"alternative": ["text/plain", related, "text/x-amp-html", "text/calendar"]}
    assert layout(parsed) == {"mixed": [forms, "application/pdf"]}
    *_, logo, _, invitation, receipt = parsed.walk()
    assert invitation["Content-Type"].params == {"charset": "utf-8", "method": "REQUEST"}
    assert invitation.get_content() == calendar.replace("\n", "\r\n")
    assert (invitation.is_attachment(), receipt.is_attachment()) == (False, True)
    assert logo["Content-ID"] == "<our logo>"


def test_an_empty_file_with_no_subject_and_no_body():
    typed = 'application/pdf; name="Reçu.pdf"'
    parsed = parse(subject="", text="", attachments=[file_of(b"", "", content_type=typed)])
    [file] = parsed.iter_parts()
    assert (parsed["Subject"], file.get_content(), file.get_filename()) == ("", b"", "Reçu.pdf")


@pytest.mark.parametrize("body", ["Grüße\n--=_mixed\n", "x" * 2000 + "\n", "a\0b\n"])
def test_a_forwarded_mail_keeps_its_type(body):
    earlier = f"Subject: Earlier\nContent-Type: text/plain; charset=utf-8\n\n{body}".encode()
    ours = mime_bytes(message(attachments=[attachment()]), DATE)
    parsed = parse(attachments=[file_of(earlier, "earlier.eml"), file_of(ours, "ours.eml")])
    assert layout(parsed) == {"mixed": ["text/plain", "message/rfc822", "message/rfc822"]}
    first, second = (file.get_content() for file in parsed.iter_attachments())
    assert (first["Subject"], first.get_content().replace("\r\n", "\n")) == ("Earlier", body)
    assert layout(second) == {"mixed": ["text/plain", "application/pdf"]}


def test_a_large_body_and_file_arrive_whole():
    text, content = "Grüße \r\n" * 20_000 + "end", bytes(range(251)) * 1000
    body, file = parse(text=text, attachments=[file_of(content, "a.bin")]).iter_parts()
    assert (body.get_content(), file.get_content()) == (text, content)


@pytest.mark.parametrize("hidden", ["%0D%0AX-Added:%20yes", "%00"])
def test_an_encoded_control_character_stays_inside_its_parameter(hidden):
    content_type = f"text/x-note; label*=utf-8''a{hidden}"
    mail = message(
        alternatives=[{"content_type": content_type, "text": "Hello"}],
        attachments=[attachment("note.bin", content_type=f"{content_type}; city=Zürich")],
    )
    raw = mime_bytes(mail, DATE)
    parts = list(email.message_from_bytes(raw).walk())
    labels = [part.get_param("label")[2] for part in parts if part.get_param("label")]
    assert labels == [unquote(f"a{hidden}")] * 2
    assert not any("X-Added" in part for part in parts)
    assert b"\0" not in raw
