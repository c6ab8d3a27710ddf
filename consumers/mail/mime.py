"""A Message as MIME. The same Message gives the same bytes, in every release.

The standard library's `email` package is too slow for this, and encodes long URLs in headers.
"""

import base64
import binascii

from .content_types import UNSPECIFIED
from .message import File, Message
from .mime_headers import (
    address_header,
    custom_header,
    disposition_header,
    raw_header,
    subject_header,
)

ID_HEADER = "X-Sendonce-Id"

_BASE64_LINE = 76


def mime_bytes(message: Message, date: str) -> bytes:
    """Every line ends in CRLF. Raises Unsendable for a header that cannot be written."""
    given = {name.lower() for name in message.headers}
    lines = []
    if "date" not in given:
        lines.append(f"Date: {date}\r\n")
    if "message-id" not in given:
        lines.append(f"Message-ID: <{message.id}@{message.sender.domain}>\r\n")
    lines.append(f"{ID_HEADER}: {message.id}\r\n")
    lines.append(address_header("From", [message.sender]))
    for name, mailboxes in (("To", message.to), ("Cc", message.cc), ("Reply-To", message.reply_to)):
        if mailboxes:
            lines.append(address_header(name, mailboxes))
    if not message.to:
        lines.append("To: undisclosed-recipients:;\r\n")
    lines.append(subject_header(message.subject))
    for name, value in message.headers.items():
        if name.lower() != ID_HEADER.lower():
            lines.append(custom_header(name, value))
    lines.append("MIME-Version: 1.0\r\n")
    return "".join(lines).encode() + _content(message)


def _content(message: Message) -> bytes:
    inline, attached = [], []
    for file in message.attachments:
        if file.content_id and message.html is not None:
            inline.append(_file(file, "inline"))
        else:
            attached.append(_file(file, "attachment"))

    bodies = []
    if message.text is not None or message.html is None:
        bodies.append(_text("plain", message.text or ""))
    if message.html is not None:
        html = _text("html", message.html)
        bodies.append(_multipart("related", [html, *inline], '; type="text/html"'))
    return _multipart("mixed", [_multipart("alternative", bodies), *attached])


def _multipart(subtype: str, parts: list[bytes], parameters: str = "") -> bytes:
    if len(parts) == 1:
        return parts[0]
    # Neither quoted-printable nor base64 can hold "=_", so the boundary needs no randomness.
    boundary = f"=_{subtype}"
    head = f'Content-Type: multipart/{subtype}; boundary="{boundary}"{parameters}\r\n'
    delimiter = f"\r\n--{boundary}\r\n".encode()
    return delimiter.join([head.encode(), *parts]) + f"\r\n--{boundary}--\r\n".encode()


def _text(subtype: str, text: str) -> bytes:
    content = text.encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if content.endswith(b"\n"):
        encoded = binascii.b2a_qp(content)
    else:
        # A soft line break ends the line and adds nothing. The "x" keeps room for it.
        encoded = binascii.b2a_qp(content + b"x")[:-1] + b"=\n"
    head = (
        f"Content-Type: text/{subtype}; charset=utf-8\r\n"
        "Content-Transfer-Encoding: quoted-printable\r\n\r\n"
    )
    return head.encode() + encoded.replace(b"\n", b"\r\n")


def _file(file: File, disposition: str) -> bytes:
    # MIME forbids base64 for these types, and nothing else keeps their bytes intact.
    is_composite = file.content_type.startswith(("message/", "multipart/"))
    head = raw_header("Content-Type", UNSPECIFIED if is_composite else file.content_type)
    head += disposition_header(disposition, file.filename)
    if file.content_id:
        head += raw_header("Content-ID", f"<{file.content_id}>")
    head += "Content-Transfer-Encoding: base64\r\n"
    encoded = base64.b64encode(file.content)
    lines = (encoded[at : at + _BASE64_LINE] for at in range(0, len(encoded), _BASE64_LINE))
    return b"\r\n".join([head.encode(), *lines, b""])
