"""Reads the body of POST /emails, and checks it as Resend documents."""

import base64
import re
from dataclasses import dataclass, field
from typing import Any

import orjson

from .replies import Reply, error, invalid

ID_TAG = "sendonce_id"
MAX_TO = 50
EXAMPLE_DOMAINS = ("example.com", "test.com")

_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]+"
_ADDRESS = re.compile(rf"{_ATOM}(\.{_ATOM})*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+", re.ASCII)
# An unquoted comma or bracket in a name would make two mailboxes of one.
_NAMED = re.compile(r'(?:"(?:[^"\\\r\n]|\\.)*" ?|[^"<>,;\r\n]*)<([^<>]*)>')
_TAG_TEXT = re.compile(r"[A-Za-z0-9_-]{1,256}")


@dataclass(slots=True)
class Mail:
    """As much as could be read. Addresses are bare; the names are in the body."""

    sender: str = ""
    to: list[str] = field(default_factory=list)
    recipients: list[str] = field(default_factory=list)  # To, cc and bcc.
    subject: str = ""
    notification_id: str | None = None
    refusal: Reply | None = None

    @property
    def sender_domain(self) -> str:
        return _domain(self.sender)


class _Refused(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


def read_mail(body: bytes, refuse_example_domains: bool) -> Mail:
    mail = Mail()
    try:
        _fill(mail, orjson.loads(body))
        if refuse_example_domains and any(_domain(to) in EXAMPLE_DOMAINS for to in mail.recipients):
            mail.refusal = invalid("Invalid `to` field: use a test address, not an example domain.")
    except orjson.JSONDecodeError:
        mail.refusal = error(400, "validation_error", "The body is not JSON.")
    except _Refused as refused:
        mail.refusal = refused.reply
    return mail


def _fill(mail: Mail, document: Any) -> None:
    _require(isinstance(document, dict), "The body must be an object.")
    for tag in _objects(document, "tags"):
        _require(
            _is_tag_text(tag.get("name")) and _is_tag_text(tag.get("value")),
            "Tags hold only ASCII letters, digits, underscores and dashes.",
        )
        if tag["name"] == ID_TAG:
            mail.notification_id = tag["value"]
    for name in ("from", "to", "subject"):
        if not document.get(name):
            raise _Refused(error(422, "missing_required_field", f"Missing `{name}` field."))
    if not (document.get("html") or document.get("text")):
        raise _Refused(error(422, "missing_required_field", "Missing `html` or `text` field."))

    mail.sender = _address(document["from"], "from")
    mail.to = _addresses(document, "to")
    mail.recipients = mail.to + _addresses(document, "cc") + _addresses(document, "bcc")
    _addresses(document, "reply_to")
    _require(len(mail.to) <= MAX_TO, f"The `to` field holds at most {MAX_TO} addresses.")

    for name in ("subject", "text", "html"):
        _require(isinstance(document.get(name) or "", str), f"`{name}` must be a string.")
    mail.subject = document["subject"]
    _require("\n" not in mail.subject, "The `subject` field cannot hold a line feed.")
    headers = document.get("headers") or {}
    _require(
        isinstance(headers, dict) and all(isinstance(value, str) for value in headers.values()),
        "`headers` must be an object of strings.",
    )
    for attachment in _objects(document, "attachments"):
        if not (attachment.get("path") or _is_content(attachment.get("content"))):
            raise _Refused(error(422, "invalid_attachment", "It needs `content` or `path`."))


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise _Refused(invalid(message))


def _objects(document: dict[str, Any], name: str) -> list[dict[str, Any]]:
    items = document.get(name) or []
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise _Refused(invalid(f"`{name}` must be an array of objects."))
    return items


def _addresses(document: dict[str, Any], name: str) -> list[str]:
    entries = document.get(name)
    if not entries:
        return []
    return [_address(entry, name) for entry in (entries if type(entries) is list else [entries])]


def _address(entry: Any, name: str) -> str:
    if isinstance(entry, str):
        address = named[1] if (named := _NAMED.fullmatch(entry)) else entry
        if _ADDRESS.fullmatch(address):
            return address
    raise _Refused(invalid(f"Invalid `{name}` field: {entry!r} is not a mailbox."))


def _domain(address: str) -> str:
    return address.rpartition("@")[2].lower()


def _is_tag_text(text: Any) -> bool:
    return isinstance(text, str) and _TAG_TEXT.fullmatch(text) is not None


def _is_content(content: Any) -> bool:
    if isinstance(content, list):  # The SDKs also send a file as an array of bytes.
        return bool(content)
    try:
        return bool(base64.b64decode(content, validate=True))
    except (TypeError, ValueError):
        return False
