"""A Django message as Emails. What an Email cannot carry is refused, never dropped."""

import mimetypes
import re
from datetime import datetime
from email.message import Message
from email.utils import collapse_rfc2231_value, format_datetime, getaddresses, quote
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.utils.encoding import force_bytes, force_str

from .django_options import HEADER_PREFIX
from .mailboxes import bare_address
from .message import Attachment, Email

ADDRESS_HEADERS = ("from", "to", "cc", "reply-to")
_BODIES = {"text/plain": "text", "text/html": "html"}


def emails_of(
    message: EmailMessage, template: str | None, data: dict[str, Any] | None
) -> list[Email]:
    """One Email, or one for each recipient of a message that has only bcc."""
    if type(message).message is not EmailMessage.message:
        raise ValueError(
            f"{type(message).__name__} builds its own MIME in message(), which sendonce cannot "
            "carry. Use the body, alternatives, attachments and headers."
        )
    listed = _entries([*message.to, *message.cc, *message.bcc])
    if set(map(address_of, _entries(message.recipients()))) != set(map(address_of, listed)):
        raise ValueError(
            f"{type(message).__name__}.recipients() gives other addresses than to, cc and bcc, "
            "which are all that sendonce sends to. Change those instead."
        )
    if message.from_email is None:
        raise ValueError("A message needs from_email: a template holds no sender.")
    headers = {name: header_text(value) for name, value in message.extra_headers.items()}
    overrides = {name.lower(): value for name, value in headers.items()}
    reply_to = (
        split_mailboxes(overrides["reply-to"]) if "reply-to" in overrides else message.reply_to
    )
    shared: dict[str, Any] = {
        "sender": overrides.get("from", force_str(message.from_email)),
        "reply_to": _entries(reply_to) or None,
        "headers": {name: value for name, value in headers.items() if _is_custom(name)} or None,
        "attachments": [_attachment(given) for given in message.attachments] or None,
        **_content(message, template, data),
    }
    to = _as_shown(_entries(message.to), "To", overrides.get("to"))
    cc = _as_shown(_entries(message.cc), "Cc", overrides.get("cc"))
    bcc = _entries(message.bcc)
    # Providers need a To. Whoever is in cc is visible anyway, but bcc must not see each other.
    if not to:
        to, cc = cc, []
    if not to:
        return [Email(to=entry, **shared) for entry in {address_of(e): e for e in bcc}.values()]
    return [Email(to=to, cc=cc or None, bcc=bcc or None, **shared)]


def header_text(value: Any) -> str:
    return format_datetime(value) if isinstance(value, datetime) else force_str(value)


def _is_custom(header: str) -> bool:
    return header.lower() not in ADDRESS_HEADERS and not header.lower().startswith(HEADER_PREFIX)


def _entries(given: list[Any]) -> list[str]:
    return [force_str(entry) for entry in given if entry]


def address_of(entry: str) -> str:
    return bare_address(entry).lower()


def _mailboxes(header: str) -> list[tuple[str, str]]:
    return [(name, address) for name, address in getaddresses([header]) if "@" in address]


def _named(name: str, address: str) -> str:
    return f'"{quote(name)}" <{address}>' if name else address


def split_mailboxes(header: str) -> list[str]:
    """What does not read as several addresses stays as typed, for the worker to judge."""
    mailboxes = _mailboxes(header)
    if len(mailboxes) > 1 and len(mailboxes) == len(getaddresses([header])):
        return [_named(name, address) for name, address in mailboxes]
    return [header]


def _as_shown(entries: list[str], field: str, header: str | None) -> list[str]:
    """In Django a To or Cc header changes what is shown, never who gets the mail."""
    if header is None:
        return entries
    shown = _mailboxes(header)
    # By whole words, since a mistyped address does not parse.
    words = set(re.split(r"[\s<>,;:]+", header.lower()))
    if len(shown) > len(entries) or any(not words >= set(address_of(e).split()) for e in entries):
        raise ValueError(
            f"The {field} header lists other addresses than {field.lower()}, and sendonce shows "
            f"exactly those it sends to. Remove the header, and hide recipients with bcc."
        )
    names = {address.lower(): name for name, address in shown}
    return [_named(names.get(entry.strip().lower(), ""), entry.strip()) for entry in entries]


def _content(
    message: EmailMessage, template: str | None, data: dict[str, Any] | None
) -> dict[str, Any]:
    if template is None:
        return {"subject": force_str(message.subject or ""), **_bodies(message)}
    if message.subject or any(_bodies(message).values()):
        raise ValueError("With template_id, the subject and bodies are the template's. Give none.")
    return {"template": template, "data": data}


def body_text(message: EmailMessage, content: Any) -> str:
    return force_str(content, message.encoding or settings.DEFAULT_CHARSET)


def _bodies(message: EmailMessage) -> dict[str, str]:
    parts: list[tuple[Any, str]] = list(getattr(message, "alternatives", ()))
    if message.body or not parts:
        parts.insert(0, (message.body or "", f"text/{message.content_subtype}"))
    bodies: dict[str, str] = {}
    for content, content_type in parts:
        field = _BODIES.get(content_type.partition(";")[0].strip().lower())
        if field is None or field in bodies:
            raise ValueError(
                "sendonce carries one text/plain and one text/html body, and cannot add this "
                f"{content_type} one. Attach it as a file."
            )
        bodies[field] = body_text(message, content)
    return bodies


def _attachment(given: Any) -> Attachment:
    if isinstance(given, Message):
        return _from_mime(given)
    filename, content, content_type = given
    if isinstance(content, EmailMessage):
        content = content.message()
    if isinstance(content, Message):
        content = content.as_bytes()
    elif not isinstance(content, bytes | bytearray | memoryview):
        if hasattr(content, "read"):
            raise ValueError("An attachment's content is bytes or text: call read() on the file.")
        content = force_bytes(content)
        if content_type and content_type.startswith("text/"):
            content_type = f"{content_type.partition(';')[0]}; charset=utf-8{_method(content_type)}"
    return Attachment(
        filename=_filename(filename, content_type),
        content=bytes(content),
        content_type=content_type,
    )


def _method(content_type: str) -> str:
    """Calendar programs read it to tell an invitation from a file."""
    header = Message()
    header["Content-Type"] = content_type
    return _parameter(header, "method")


def _from_mime(part: Message) -> Attachment:
    content_type = part.get_content_type()
    if part.get_content_maintype() == "multipart":
        raise ValueError(f"sendonce cannot carry a {content_type} attachment. Attach its parts.")
    content: Any = part.get_payload(0) if part.is_multipart() else part.get_payload(decode=True)
    return Attachment(
        filename=_filename(part.get_filename(), content_type),
        content=content.as_bytes() if isinstance(content, Message) else content,
        content_type=content_type + _parameter(part, "charset") + _parameter(part, "method"),
        content_id=str(part.get("Content-ID", "")).strip().strip("<>") or None,
    )


def _parameter(part: Message, name: str) -> str:
    value = part.get_param(name)
    return f"; {name}={collapse_rfc2231_value(value)}" if value else ""


def _filename(given: Any, content_type: str | None) -> str:
    if given:
        return force_str(given)
    extension = mimetypes.guess_extension((content_type or "").partition(";")[0])
    return f"attachment{extension or ''}"
