"""Turns what a message asks of Anymail into plain messages, or refuses it. Needs no Anymail."""

import sys
from collections.abc import Mapping
from copy import copy
from datetime import UTC, date, datetime, time
from email.message import Message
from typing import Any, NamedTuple

from django.conf import settings
from django.core.mail import EmailMessage
from django.utils import timezone
from django.utils.encoding import force_str
from django.utils.functional import Promise

from .django_merge import filled, refuse_placeholders
from .django_message import ADDRESS_HEADERS, address_of, body_text, header_text, split_mailboxes

_LISTS = ("to", "cc", "bcc", "reply_to", "alternatives", "attachments")
# With any of these, even an empty one, each `to` gets a mail of their own.
_PER_RECIPIENT = ("merge_data", "merge_headers", "merge_metadata")
_SET_AT_THE_PROVIDER = "Remove it, and set this at your provider."
_USE_A_HEADER = "Remove it, or put the values in a header."
_UNSUPPORTED = {
    "tags": _USE_A_HEADER,
    "metadata": _USE_A_HEADER,
    "merge_metadata": "Remove it, or put the values in merge_headers.",
    "track_opens": _SET_AT_THE_PROVIDER,
    "track_clicks": _SET_AT_THE_PROVIDER,
    "envelope_sender": _SET_AT_THE_PROVIDER,
    "esp_extra": _SET_AT_THE_PROVIDER,
}
_SEND_AT = "X-Sendonce-Send-At"


class Plain(NamedTuple):
    message: EmailMessage
    template: str | None
    data: dict[str, Any] | None


def send_defaults() -> dict[str, Any]:
    separate = getattr(settings, "ANYMAIL_SEND_DEFAULTS", {})
    return dict(getattr(settings, "ANYMAIL", {}).get("SEND_DEFAULTS", separate))


def plain_messages(message: EmailMessage, defaults: Mapping[str, Any]) -> list[Plain]:
    """The caller's message is left as it is."""
    asked = _Attributes(message, defaults)
    _refuse_unsupported(asked)
    shared = _with_defaults(message, asked)
    is_batch = any(asked.layers(name) for name in _PER_RECIPIENT)
    entries = (entry for given in shared.to if given for entry in split_mailboxes(force_str(given)))
    recipients = {address_of(entry): entry for entry in entries} if is_batch else {}
    own_fields = asked.by_recipient("merge_data", recipients)
    own_headers = asked.by_recipient("merge_headers", recipients)
    is_merged = bool(asked.layers("merge_data") or asked.layers("merge_global_data"))
    template = asked.last("template_id")

    plain = []
    for address, to in [(a, [entry]) for a, entry in recipients.items()] or [("", shared.to)]:
        one = copy(shared)
        one.to = to
        one.extra_headers = _headers(shared.extra_headers, own_headers.get(address, {}))
        fields = asked.merged("merge_global_data") | own_fields.get(address, {})
        if is_merged:
            _fill(one, fields)
        if template is None:
            plain.append(Plain(one, None, None))
        else:
            plain.append(Plain(one, force_str(template), _translated(fields)))
    return plain


class _Attributes:
    """A message's attributes on top of the send defaults."""

    def __init__(self, message: EmailMessage, defaults: Mapping[str, Any]) -> None:
        self._message, self._defaults = message, defaults
        # Only a program that has loaded Anymail can hold its mark for "not given".
        self._unset = getattr(sys.modules.get("anymail.utils"), "UNSET", object())

    def layers(self, name: str) -> list[Any]:
        """The default and then the message's value, where given. None withdraws the default."""
        own = getattr(self._message, name, self._unset)
        both = () if own is None else (self._defaults.get(name), own)
        return [value for value in both if value is not None and value is not self._unset]

    def last(self, name: str) -> Any:
        return next(reversed(self.layers(name)), None)

    def merged(self, name: str) -> dict[str, Any]:
        return {key: value for layer in self.layers(name) for key, value in _items(name, layer)}

    def by_recipient(self, name: str, recipients: Mapping[str, str]) -> dict[str, dict[str, Any]]:
        merged: dict[str, dict[str, Any]] = {}
        for layer in self.layers(name):
            values = {address_of(entry): given for entry, given in _items(name, layer)}
            if len(values) < len(layer):
                raise ValueError(f"{name} has two entries for one address.")
            if layer is not self._defaults.get(name) and values.keys() - recipients.keys():
                raise ValueError(f"{name} has an entry for an address that is not in `to`.")
            for address, given in values.items():
                merged.setdefault(address, {}).update(_items(f"Each entry of {name}", given))
        return merged


def _items(what: str, given: Any) -> list[tuple[str, Any]]:
    if not isinstance(given, Mapping):
        raise ValueError(f"{what} must be a dict.")
    return [(force_str(key), value) for key, value in given.items()]


def _refuse_unsupported(asked: _Attributes) -> None:
    for name, advice in _UNSUPPORTED.items():
        values = asked.merged(name).values() if name in _PER_RECIPIENT else asked.layers(name)
        # False asks for something too: the provider may track by default.
        if any(value or value is False for value in values):
            raise ValueError(
                f"sendonce cannot honour Anymail's {name}, which this message or SEND_DEFAULTS "
                f"sets. {advice}"
            )


def _with_defaults(message: EmailMessage, asked: _Attributes) -> EmailMessage:
    shared = copy(message)
    for name in _LISTS:
        if any(isinstance(layer, str | Promise) for layer in asked.layers(name)):
            raise ValueError(f"{name} must be a list.")
        setattr(shared, name, [item for layer in asked.layers(name) for item in layer])
    shared.extra_headers = _headers(*asked.layers("extra_headers"))
    if (send_at := asked.last("send_at")) is not None:
        if _SEND_AT.lower() in map(str.lower, shared.extra_headers):
            raise ValueError(f"Give send_at or an {_SEND_AT} header, not both.")
        shared.extra_headers[_SEND_AT] = _moment(send_at)
    return shared


def _headers(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """A later layer replaces a header, in whatever case it is written."""
    return dict({name.lower(): (name, v) for layer in layers for name, v in layer.items()}.values())


def _moment(given: Any) -> Any:
    """As Anymail reads it: a number is a POSIX time, and no zone means Django's current one."""
    if isinstance(given, int | float):
        try:
            return datetime.fromtimestamp(given, UTC)
        except (ValueError, OverflowError, OSError):
            raise ValueError("As a number, send_at is the seconds since 1970.") from None
    if isinstance(given, date) and not isinstance(given, datetime):
        given = datetime.combine(given, time())
    is_naive = isinstance(given, datetime) and timezone.is_naive(given)
    return timezone.make_aware(given) if is_naive else given


def _fill(message: Any, fields: Mapping[str, Any]) -> None:
    def body(content: Any, content_type: str) -> str:
        is_html = content_type.strip().lower().startswith("text/html")
        return filled(body_text(message, content), fields, "a body", is_html=is_html)

    message.subject = filled(force_str(message.subject or ""), fields, "the subject")
    message.body = body(message.body or "", f"text/{message.content_subtype}")
    message.alternatives = [(body(content, kind), kind) for content, kind in message.alternatives]
    # A value must not be able to add an address.
    addresses = [message.from_email, *message.recipients(), *message.reply_to]
    for name, value in message.extra_headers.items():
        if name.lower() in (*ADDRESS_HEADERS, "sender"):
            addresses.append(value)
        elif not isinstance(value, datetime) and value is not None:
            message.extra_headers[name] = filled(header_text(value), fields, f"the {name} header")
    refuse_placeholders("\n".join(map(force_str, addresses)), fields, "an address")
    filenames = (f.get_filename() if isinstance(f, Message) else f[0] for f in message.attachments)
    refuse_placeholders("\n".join(map(force_str, filenames)), fields, "a file's name")


def _translated(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: str(v) if isinstance(v, Promise) else v for name, v in fields.items()}
