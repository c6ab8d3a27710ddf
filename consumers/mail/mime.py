"""A Message as MIME, written by the `email` package. One Message and date give the same bytes.

The package's generator copies content line by line, and again for each level of nesting. So it
writes the mail with a mark in place of each part's content, which is put in afterwards.
"""

import asyncio
import hashlib
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from email.generator import BytesGenerator
from email.message import Message as Part
from email.policy import Compat32
from email.utils import format_datetime
from io import BytesIO
from typing import Any

from .content_types import UNSPECIFIED
from .message import Alternative, File, Message
from .mime_content import as_forwarded, in_base64, in_quoted_printable
from .mime_headers import (
    encoded_addresses,
    encoded_mailbox,
    encoded_text,
    encoded_type,
    encoded_value,
    folded,
    parameter,
)

ID_HEADER = "X-Sendonce-Id"

_MARK = "\0"  # No header holds a control character.
_LARGE_BYTES = 256 * 1024


class _Policy(Compat32):
    def fold_binary(self, name: str, value: str) -> bytes:
        return f"{name}: {folded(name, value)}\r\n".encode()


_POLICY = _Policy(linesep="\r\n", mangle_from_=False)


class _Leaf(Part):
    def __init__(self, content_type: str, encoding: str, content: list[bytes]) -> None:
        super().__init__(_POLICY)
        self["Content-Type"] = content_type
        self["Content-Transfer-Encoding"] = encoding
        self.set_payload(_MARK)
        self.content = content
        self.is_encoded = encoding in ("base64", "quoted-printable")

    def get_content_type(self) -> str:
        """The generator then writes the mark as it is, also for a `message/` type."""
        return UNSPECIFIED


def mime_bytes(message: Message, date: str | None = None) -> bytes:
    """Every line ends in CRLF. Raises Unsendable for a header that cannot be written."""
    date = date or format_datetime(datetime.now(UTC))
    mail = _tree(message)
    of_content = mail.items()
    for name, _ in of_content:
        del mail[name]
    for name, value in (*_headers(message, date), *of_content):
        mail[name] = value

    outline = BytesIO()
    BytesGenerator(outline).flatten(mail)
    first, *rest = outline.getvalue().split(_MARK.encode())
    pieces = [first]
    for leaf, following in zip(_leaves([mail]), rest, strict=True):
        pieces += (*leaf.content, following)
    return b"".join(pieces)


async def off_loop(message: Message, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that encodes the message: in a thread, if it would hold up other mail."""
    if message.size < _LARGE_BYTES:
        return function(*arguments)
    return await asyncio.to_thread(function, *arguments)


def _headers(message: Message, date: str) -> Iterator[tuple[str, str]]:
    given = {name.lower() for name in message.headers}
    if "date" not in given:
        yield "Date", date
    if "message-id" not in given:
        yield "Message-ID", f"<{message.id}@{message.sender.domain or 'localhost'}>"
    yield ID_HEADER, message.id
    yield "From", encoded_mailbox(message.sender)
    for name, mailboxes, shown in (
        ("To", message.to, message.shown_to),
        ("Cc", message.cc, message.shown_cc),
        ("Reply-To", message.reply_to, None),
    ):
        entries = (
            map(encoded_mailbox, mailboxes) if shown is None else map(encoded_addresses, shown)
        )
        if value := ", ".join(entries):
            yield name, value
    if not message.to and message.shown_to is None:
        yield "To", "undisclosed-recipients:;"
    yield "Subject", encoded_text(message.subject)
    for name, value in message.headers.items():
        if name.lower() != ID_HEADER.lower():
            yield name, encoded_value(name, value)
    yield "MIME-Version", "1.0"


def _tree(message: Message) -> Part:
    """mixed(alternative(text, related(html, images), calendar), files), less what is not needed."""
    in_html, attached = [], []
    for file in message.attachments:
        is_in_html = file.is_inline and file.content_id and message.html
        (in_html if is_in_html else attached).append(_file(file))

    forms = message.bodies or ([] if attached else [Alternative("text/plain", "")])
    bodies: list[Part] = []
    for form in forms:
        body = _body(form)
        if in_html and form.media_type == "text/html" and form.text == message.html:
            body, in_html = _multipart("related", [body, *in_html], '; type="text/html"'), []
        bodies.append(body)
    parts = [_multipart("alternative", bodies) if len(bodies) > 1 else bodies[0]] if bodies else []
    return _multipart("mixed", [*parts, *attached]) if attached else parts[0]


def _multipart(subtype: str, parts: list[Part], parameters: str = "") -> Part:
    # Neither quoted-printable nor base64 can hold "=_", and a forwarded mail not its own digest.
    boundary = f"=_{subtype}"
    forwarded = (block for leaf in _leaves(parts) if not leaf.is_encoded for block in leaf.content)
    if digests := b"".join(hashlib.sha256(block).digest() for block in forwarded):
        boundary += "_" + hashlib.sha256(digests).hexdigest()[:24]
    multipart = Part(_POLICY)
    multipart["Content-Type"] = f'multipart/{subtype}; boundary="{boundary}"{parameters}'
    for part in parts:
        multipart.attach(part)
    return multipart


def _leaves(parts: Iterable[Part]) -> list[_Leaf]:
    return [leaf for part in parts for leaf in part.walk() if isinstance(leaf, _Leaf)]


def _body(form: Alternative) -> Part:
    content_type = encoded_type(form.content_type, charset="utf-8")
    return _Leaf(content_type, "quoted-printable", in_quoted_printable(form.text))


def _file(file: File) -> Part:
    part = _file_content(encoded_type(file.kept_type or file.content_type), file.content)
    disposition = file.disposition or ("inline" if file.is_inline else "attachment")
    if file.is_named:
        part["Content-Disposition"] = f"{disposition}; {parameter('filename', file.filename)}"
    elif file.disposition:
        part["Content-Disposition"] = disposition
    if file.content_id:
        part["Content-ID"] = encoded_value("Content-ID", f"<{file.content_id}>")
    for name, value in file.headers.items():
        part[name] = encoded_value(name, value)
    return part


def _file_content(content_type: str, content: bytes) -> Part:
    if content_type.startswith("message/") and (mail := as_forwarded(content)) is not None:
        return _Leaf(content_type, "7bit" if all(map(bytes.isascii, mail)) else "8bit", mail)
    # MIME forbids base64 for these types.
    is_composite = content_type.startswith(("message/", "multipart/"))
    return _Leaf(UNSPECIFIED if is_composite else content_type, "base64", in_base64(content))
