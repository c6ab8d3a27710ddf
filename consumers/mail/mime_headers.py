"""Header lines as they go on the wire: RFC 5322, with RFC 2047 and 2231 for other scripts."""

import base64
import re
from collections.abc import Iterator
from urllib.parse import quote

from .message import Mailbox, Unsendable

_LONGEST_LINE = 998
_USUAL_LINE = 78
_LONGEST_PLAIN_TEXT = 400  # Still fits a line with every character escaped.
_BYTES_PER_WORD = 39
_BYTES_PER_SECTION = 60
_NEEDS_QUOTES = re.compile(r'[()<>\[\]:;@\\,."]')
_BEFORE_SPACES = re.compile(r"(?<! )(?= )")


def quoted_name(name: str) -> str:
    return _quoted(name) if _NEEDS_QUOTES.search(name) else name


def address_header(name: str, mailboxes: list[Mailbox]) -> str:
    return f"{name}: " + ",\r\n ".join(map(_mailbox, mailboxes)) + "\r\n"


def subject_header(subject: str) -> str:
    return raw_header("Subject", subject) if _is_plain(subject) else _encoded("Subject", subject)


def custom_header(name: str, value: str) -> str:
    """ASCII stays as it is: mail programs do not decode a List-Unsubscribe URL."""
    return raw_header(name, value) if value.isascii() else _encoded(name, value)


def raw_header(name: str, value: str) -> str:
    """Folds only before spaces, and never before the first word."""
    first, *words = _BEFORE_SPACES.split(value)
    lines = [f"{name}: {first}"]
    for word in words:
        if len(lines[-1]) + len(word) > _USUAL_LINE:
            lines.append(word)
        else:
            lines[-1] += word
    if not value.isascii() or max(map(len, lines)) > _LONGEST_LINE:
        note = f"{name[:200]} must be ASCII, with a space at least every 900 characters."
        raise Unsendable("invalid_header", note, "headers")
    return "\r\n".join(lines) + "\r\n"


def disposition_header(disposition: str, filename: str) -> str:
    if _is_plain(filename):
        parameters = [f"filename={_quoted(filename)}"]
    else:
        first, *rest = (quote(piece, safe="") for piece in _pieces(filename, _BYTES_PER_SECTION))
        parameters = [f"filename*{'0*' if rest else ''}=utf-8''{first}"]
        parameters += (f"filename*{number}*={piece}" for number, piece in enumerate(rest, 1))
    return ";\r\n ".join([f"Content-Disposition: {disposition}", *parameters]) + "\r\n"


def _mailbox(mailbox: Mailbox) -> str:
    name = mailbox.name
    if not name:
        return mailbox.address
    return f"{quoted_name(name) if _is_plain(name) else _words(name)} <{mailbox.address}>"


def _is_plain(text: str) -> bool:
    # A reader would decode text that merely looks encoded.
    return text.isascii() and "=?" not in text and len(text) <= _LONGEST_PLAIN_TEXT


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _encoded(name: str, text: str) -> str:
    return raw_header(name, _words(text).replace("\r\n", ""))


def _words(text: str) -> str:
    pieces = _pieces(text, _BYTES_PER_WORD)
    return "\r\n ".join(f"=?utf-8?b?{base64.b64encode(piece).decode()}?=" for piece in pieces)


def _pieces(text: str, size: int) -> Iterator[bytes]:
    """UTF-8 in pieces that split no character."""
    encoded, start = text.encode(), 0
    while start < len(encoded):
        piece = encoded[start : start + size].decode(errors="ignore").encode()
        start += len(piece)
        yield piece
