import email
import email.policy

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
Content-Disposition: attachment;
 filename*=utf-8''Re%C3%A7u.pdf
Content-Transfer-Encoding: base64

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
