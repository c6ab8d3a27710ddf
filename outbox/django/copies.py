"""Shares a message's recipients out among mails that a provider takes. Each is in exactly one."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args

from ..mailboxes import is_mistyped, is_public
from ..message import MAX_RECIPIENTS
from .addresses import address_of

_FIELDS = ("to", "cc", "bcc")
# Only some providers take an unusual address, such as kim@localhost, and kim@gmail is one too.
_Kind = Literal["ordinary", "unusual", "mistyped"]


class Share(NamedTuple):
    fields: dict[str, Any]
    """The fields of an Email that say who gets it and who is shown."""
    is_mistyped: bool


class _Recipient(NamedTuple):
    field: str
    entry: str
    kind: _Kind


def split_recipients(fields: Mapping[str, Any]) -> list[Share]:
    """Providers need a `to` and take 50 recipients, and one typo would stop a mail for all."""
    everyone = _each_once(fields)
    kinds: dict[_Kind, list[_Recipient]] = {}
    for recipient in everyone:
        kinds.setdefault(recipient.kind, []).append(recipient)
    if fields["to"] and len(kinds) == 1 and len(everyone) <= MAX_RECIPIENTS:
        as_given = {field: fields[field] or None for field in _FIELDS}
        return [Share(as_given, is_mistyped="mistyped" in kinds)]

    valid = [one for one in everyone if one.kind != "mistyped"]
    shown = {
        "shown_to": fields.get("shown_to", _entries(valid, "to")),
        "shown_cc": fields.get("shown_cc", _entries(valid, "cc") or None),
    }
    return [
        Share(_envelope(group) | shown, is_mistyped=kind == "mistyped")
        for kind in get_args(_Kind)
        for group in _groups(kinds.get(kind, []))
    ]


def _each_once(fields: Mapping[str, Any]) -> list[_Recipient]:
    """In the most visible field that names them. A repeat may list bcc in another order."""
    entries = {**fields, "bcc": sorted(fields["bcc"], key=address_of)}
    recipients: dict[str, _Recipient] = {}
    for field in _FIELDS:
        for entry in entries[field]:
            if (address := address_of(entry)) not in recipients:
                recipients[address] = _Recipient(field, entry, _kind(entry, address))
    return list(recipients.values())


def _kind(entry: str, address: str) -> _Kind:
    if is_mistyped(entry):
        return "mistyped"
    return "ordinary" if is_public(address) and address.rpartition("@")[0].isascii() else "unusual"


def _groups(recipients: list[_Recipient]) -> list[list[_Recipient]]:
    """Some providers show whoever leads a group, so a hidden recipient leads no others."""
    groups = []
    start = 0
    while start < len(recipients):
        size = 1 if recipients[start].field == "bcc" else MAX_RECIPIENTS
        groups.append(recipients[start : start + size])
        start += size
    return groups


def _envelope(group: list[_Recipient]) -> dict[str, Any]:
    """The most visible of the group stand in for a missing `to`."""
    leading = group[0].field
    rest = [one for one in group if one.field != leading]
    return {
        "to": _entries(group, leading),
        "cc": _entries(rest, "cc") or None,
        "bcc": _entries(rest, "bcc") or None,
    }


def _entries(recipients: list[_Recipient], field: str) -> list[str]:
    return [one.entry for one in recipients if one.field == field]
