"""Who sends a Django message, who gets it, and what its headers show of them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from email.headerregistry import parser  # pyright: ignore[reportAttributeAccessIssue]
from typing import Any

from django.core.mail import EmailMessage
from django.utils.encoding import force_str

from ..mailboxes import (
    PARSER_FAILURES,
    addresses_shown_by,
    bare_address,
    is_mistyped,
    read_address_list,
)

ADDRESS_HEADERS = ("from", "to", "cc", "reply-to")

_LOCAL_USER = re.compile(r"[\w.+-]+", re.ASCII)
# IDNA 2003, which Django follows, and 2008 spell these as different domains.
_AMBIGUOUS_IN_A_DOMAIN = re.compile("[ßẞς\u200c\u200d]")


def address_fields(message: EmailMessage, headers: Mapping[str, str]) -> dict[str, Any]:
    """`headers` has its names in lower case. A To or Cc header never changes who gets the mail."""
    fields: dict[str, Any] = {name: _recipients(message, name) for name in ("to", "cc", "bcc")}
    listed, named = [*message.to, *message.cc, *message.bcc], message.recipients()
    if named != listed and _addresses(named) != _addresses(listed):
        raise ValueError(
            f"{type(message).__name__}.recipients() gives other addresses than to, cc and bcc, "
            "which are all that sendonce sends to. Change those instead."
        )
    for field in ("to", "cc"):
        if field in headers:
            _show(fields, field, headers[field])
    # A worker lists an address once, in its most visible field.
    if fields["cc"] and "cc" not in headers and _addresses(fields["to"]) & _addresses(fields["cc"]):
        fields["shown_cc"] = fields["cc"]

    reply_to = [headers["reply-to"]] if "reply-to" in headers else message.reply_to
    if None in reply_to:  # Django would write the word "None" as an address.
        raise _invalid("Reply-To")
    entries = (entry for given in _texts(reply_to) for entry in split_mailboxes(given))
    fields["reply_to"] = [_sound(entry, "Reply-To") for entry in entries] or None
    from_email = None if message.from_email is None else force_str(message.from_email)
    if (sender := headers.get("from", from_email)) is not None:
        fields["sender"] = _sound(sender, "From")
        if from_email and from_email != sender and address_of(from_email) != address_of(sender):
            fields["envelope_from"] = _sound(from_email, "from_email")
    return fields


def address_of(entry: str) -> str:
    return bare_address(entry).lower()


def split_mailboxes(header: str) -> list[str]:
    """What does not read as several addresses stays as typed, for the worker to judge."""
    parsed = read_address_list(header) if header.count("@") > 1 else None
    if parsed is None or len(parsed.addresses) < 2:
        return [header]
    return [str(address) for address in parsed.addresses]


def _texts(given: Iterable[Any]) -> list[str]:
    return [force_str(entry) for entry in given if entry]


def _addresses(given: Iterable[Any]) -> set[str]:
    return set(map(address_of, _texts(given)))


def _recipients(message: EmailMessage, field: str) -> list[str]:
    """What Django cannot read either is a customer's mistake, which is saved and quarantined."""
    entries = [_with_local_user_marked(entry) for entry in _texts(getattr(message, field))]
    for entry in entries:
        if not is_mistyped(entry):
            _refuse_ambiguous_domain(entry, field)
        elif _is_sent_by_django(entry):
            raise _invalid(field)
    return entries


def _is_sent_by_django(entry: str) -> bool:
    """It reads an address with this parser, which mends some mistakes and passes others."""
    try:
        return not parser.get_mailbox(entry)[1]
    except PARSER_FAILURES:
        return False


def _with_local_user_marked(entry: str) -> str:
    """Django sends to `root`. For a worker, that is a mistake unless it is in brackets."""
    return f"<{entry.strip()}>" if _LOCAL_USER.fullmatch(entry.strip()) else entry


def _sound(entry: str, field: str) -> str:
    entry = _with_local_user_marked(entry)
    if is_mistyped(entry):
        raise _invalid(field)
    _refuse_ambiguous_domain(entry, field)
    return entry


def _invalid(field: str) -> ValueError:
    return ValueError(f"{field} holds something other than one valid address.")


def _refuse_ambiguous_domain(entry: str, field: str) -> None:
    domain = "" if entry.isascii() else bare_address(entry).rpartition("@")[2]
    has_symbol = any(unicodedata.category(character)[0] == "S" for character in domain)
    if has_symbol or _AMBIGUOUS_IN_A_DOMAIN.search(domain):
        raise ValueError(
            f"{field} holds a domain that Django and sendonce would spell differently, as one "
            "with ß or a symbol. Give the domain in its ASCII form, such as xn--strae-oqa.example."
        )


def _show(fields: dict[str, Any], field: str, header: str) -> None:
    """Whoever the header leaves out is hidden, also where a provider cannot show the header.

    A header that only adds names needs no `shown_` field. One with a `;` may name a group.
    """
    shown = addresses_shown_by(header)
    visible = [entry for entry in fields[field] if address_of(entry) in shown]
    fields["bcc"] += [entry for entry in fields[field] if address_of(entry) not in shown]
    entries = split_mailboxes(header)
    lists_them = list(map(address_of, entries)) == list(map(address_of, visible))
    if lists_them and ";" not in header and not any(map(is_mistyped, entries)):
        fields[field] = entries
    else:
        fields[field], fields[f"shown_{field}"] = visible, [header]
