"""Turns what a message asks of Anymail into plain messages, or refuses it. Needs no Anymail."""

import sys
from collections.abc import Mapping
from copy import copy
from datetime import UTC, date, datetime, time, timedelta
from email.message import Message
from typing import Any, NamedTuple

from django.conf import settings
from django.core.mail import EmailMessage
from django.utils import timezone
from django.utils.encoding import force_str
from django.utils.functional import Promise

from .addresses import ADDRESS_HEADERS, address_of, split_mailboxes
from .merge import Filler, refuse_placeholders
from .message import header_text
from .parts import body_text
from .tags import tags_of

_LISTS = ("to", "cc", "bcc", "reply_to", "alternatives", "attachments")
# With any of these, even an empty one, each `to` gets a mail of their own.
_PER_RECIPIENT = ("merge_data", "merge_headers", "merge_metadata")
_ATTRIBUTES = (
    *_PER_RECIPIENT,
    *("merge_global_data", "template_id", "tags", "metadata"),
    *("track_opens", "track_clicks", "esp_extra", "envelope_sender"),
)
_SEND_AT = "X-Sendonce-Send-At"


class Plain(NamedTuple):
    message: EmailMessage
    added: dict[str, Any]
    """The fields of an Email that Django has no place for."""


def anymail_setting(name: str) -> Any:
    return getattr(settings, "ANYMAIL", {}).get(name, getattr(settings, f"ANYMAIL_{name}", None))


def plain_messages(message: EmailMessage, defaults: Mapping[str, Any]) -> list[Plain]:
    """One, or in a batch one for each `to`. The caller's message is left as it is."""
    asked = _Attributes(message, defaults)
    shared = _with_defaults(message, asked)
    if not any(map(asked.layers, _ATTRIBUTES)):
        return [Plain(shared, {})]
    _refuse_unsupported(shared, asked)
    is_batch = any(asked.layers(name) for name in _PER_RECIPIENT)
    entries = (entry for given in shared.to if given for entry in split_mailboxes(force_str(given)))
    recipients = {address_of(entry): entry for entry in entries} if is_batch else {}
    _refuse_shown_recipients(shared, recipients)
    own_fields, own_headers, own_metadata = (
        asked.by_recipient(name, recipients) for name in _PER_RECIPIENT
    )
    is_merged = bool(asked.layers("merge_data") or asked.layers("merge_global_data"))
    shared_fields, shared_metadata = asked.merged("merge_global_data"), asked.merged("metadata")
    template, tags = asked.last("template_id"), asked.joined("tags")
    filler = Filler()

    plain = []
    # Sorted, so that a repeat in another order gives each recipient the same key.
    for address in sorted(recipients) or [""]:
        one = copy(shared)
        one.to = [recipients[address]] if recipients else shared.to
        one.extra_headers = _headers(shared.extra_headers, own_headers.get(address, {}))
        fields = shared_fields | own_fields.get(address, {})
        if is_merged:
            _fill(one, fields, filler)
        added = {} if template is None else {"template": force_str(template), "data": fields}
        if (metadata := shared_metadata | own_metadata.get(address, {})) or tags:
            added["tags"] = tags_of(tags, metadata)
        plain.append(Plain(one, added))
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
        if own is None:
            return []
        layers = [] if own is self._unset else [own]
        default = self._defaults.get(name)
        return layers if default is None or default is self._unset else [default, *layers]

    def last(self, name: str) -> Any:
        return next(reversed(self.layers(name)), None)

    def joined(self, name: str) -> list[Any]:
        items = []
        for layer in self.layers(name):
            if isinstance(layer, (str, Promise, dict)):
                raise ValueError(f"{name} must be a list.")
            items += layer
        return items

    def merged(self, name: str) -> dict[str, Any]:
        return {key: value for layer in self.layers(name) for key, value in _items(name, layer)}

    def by_recipient(self, name: str, recipients: Mapping[str, str]) -> dict[str, dict[str, Any]]:
        merged: dict[str, dict[str, Any]] = {}
        for layer in self.layers(name):
            values = {address_of(entry): given for entry, given in _items(name, layer)}
            if len(values) < len(layer):
                raise ValueError(f"{name} has two entries for one address.")
            # Spare entries are harmless, unless one is a recipient's under a mistyped address.
            is_complete = recipients and values.keys() >= recipients.keys()
            is_default = layer is self._defaults.get(name)
            if not (is_complete or is_default) and values.keys() - recipients.keys():
                raise ValueError(f"{name} has an entry for an address that is not in `to`.")
            for address, given in values.items():
                merged.setdefault(address, {}).update(_items(f"Each entry of {name}", given))
        return merged


def _items(what: str, given: Any) -> list[tuple[str, Any]]:
    if not isinstance(given, Mapping):
        raise ValueError(f"{what} must be a dict.")
    return [(force_str(key), value) for key, value in given.items()]


def _refuse_unsupported(message: EmailMessage, asked: _Attributes) -> None:
    """sendonce asks for no tracking and no other envelope sender, so to ask the same is fine."""
    unsupported = [name for name in ("track_opens", "track_clicks") if asked.last(name)]
    if asked.merged("esp_extra"):
        unsupported.append("esp_extra")
    envelope = asked.last("envelope_sender")
    if envelope and address_of(force_str(envelope)) != address_of(force_str(message.from_email)):
        unsupported.append("envelope_sender")
    if unsupported and not anymail_setting("IGNORE_UNSUPPORTED_FEATURES"):
        raise ValueError(
            f"sendonce cannot honour Anymail's {' or '.join(unsupported)}, which this message or "
            "SEND_DEFAULTS sets. Set it at your provider instead, and then remove it, or set "
            "Anymail's IGNORE_UNSUPPORTED_FEATURES."
        )


def _refuse_shown_recipients(message: EmailMessage, recipients: Mapping[str, str]) -> None:
    headers = (value for name, value in message.extra_headers.items() if name.lower() == "to")
    shown = (entry for header in headers for entry in split_mailboxes(force_str(header)))
    if len(recipients) > 1 and any(address_of(entry) in recipients for entry in shown):
        raise ValueError(
            "The To header would show a recipient of this batch to the others. Remove it, or give "
            "each their own in merge_headers."
        )


def _with_defaults(message: EmailMessage, asked: _Attributes) -> EmailMessage:
    shared = copy(message)
    for name in _LISTS:
        setattr(shared, name, asked.joined(name))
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


def _fill(message: Any, fields: Mapping[str, Any], filler: Filler) -> None:
    def body(content: Any, content_type: str) -> str:
        is_html = content_type.strip().lower().startswith("text/html")
        return filler.filled(body_text(message, content), fields, "a body", is_html=is_html)

    message.subject = filler.filled(force_str(message.subject or ""), fields, "the subject")
    message.body = body(message.body or "", f"text/{message.content_subtype}")
    message.alternatives = [(body(content, kind), kind) for content, kind in message.alternatives]
    # A value must not be able to add an address.
    addresses = [message.from_email, *message.recipients(), *message.reply_to]
    for name, value in message.extra_headers.items():
        if name.lower() in (*ADDRESS_HEADERS, "sender"):
            addresses.append(value)
        elif not isinstance(value, datetime | timedelta | None):
            text = header_text(value)
            message.extra_headers[name] = filler.filled(text, fields, f"the {name} header")
    refuse_placeholders("\n".join(map(force_str, addresses)), fields, "an address")
    filenames = (f.get_filename() if isinstance(f, Message) else f[0] for f in message.attachments)
    refuse_placeholders("\n".join(map(force_str, filenames)), fields, "a file's name")
