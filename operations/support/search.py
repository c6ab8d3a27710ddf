"""Finds mail by whatever a person pastes. admin/finding.sql says why some searches are bounded."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from ...consumers.mail.masking import mask_mailbox
from ...store.connection import Connection
from ...store.errors import OperatorError
from ...store.queries import named_queries
from ..recipients import address_hashes, require_valid
from ..typed import linked_mail, pasted_address, trimmed, unwrapped
from .answers import Recipient, answer_for, gravest
from .notifications import look_up_id, recipient_among

_QUERIES = named_queries(__file__, "search")

LONGEST_SEARCH = 1000
MOST_TENANTS = 3000
MOST_KEYS = 5000
MOST_READ = 100_000


@dataclass(frozen=True)
class Match:
    id: UUID
    # What it was found by.
    by: str
    # Who was asked about, if anybody: by the hashes of an address, or by a link's number.
    hashes: list[UUID] = field(default_factory=list)
    number: int | None = None


@dataclass
class Found:
    matches: list[Match] = field(default_factory=list)
    has_untried_tenants: bool = False
    has_unread_keys: bool = False
    # Where the search for providers' and correlation IDs can go on, and that mail's time.
    next_ref: UUID | None = None
    reached: datetime | None = None

    def add(self, matches: list[Match]) -> None:
        known = {match.id for match in self.matches}
        self.matches += [match for match in matches if match.id not in known]


def search(
    connection: Connection, text: str, tenant: str | None, most: int, first_ref: UUID | None = None
) -> Found:
    """Up to `most` of each kind, exact ones first. With `first_ref`, it only looks further back."""
    text = trimmed(text)
    if not unwrapped(text) or len(text) > LONGEST_SEARCH:
        raise OperatorError(f"Give an address, key or ID of up to {LONGEST_SEARCH} characters.")
    if mail_id := look_up_id(connection, text):
        return Found([Match(mail_id, "ID", number=linked_mail(text)[1])])

    found = Found()
    readings = list(dict.fromkeys([text, unwrapped(text)]))
    limits = {"tenant": tenant, "most": most}
    if first_ref is None:
        is_address = "@" in pasted_address(text)
        to_address = _by_address(connection, text, tenant, most) if is_address else []
        found.add(to_address)
        _add_by_key(connection, found, readings, limits)
        if to_address:
            return found
    _add_by_foreign_id(connection, found, readings, limits | {"first_ref": first_ref})
    if not found.matches and "@" in text and first_ref is None:
        require_valid(pasted_address(text))
    return found


def find_mail(
    connection: Connection, mailbox: str, tenant: str | None = None, most: int = 100
) -> list[dict[str, Any]]:
    """The newest mail with this address in `to`, `cc` or `bcc`, and its result for that address."""
    address = pasted_address(mailbox)
    matches = _by_address(connection, mailbox, tenant, most)
    if not matches:
        require_valid(address)
    return [mail | {"to": mask_mailbox(address)} for mail in summarise(connection, matches)]


def summarise(connection: Connection, matches: Sequence[Match]) -> list[dict[str, Any]]:
    """Each mail with its answer: for the recipient who was asked about, or else the gravest."""
    parameters = {"ids": list({match.id for match in matches})}
    mails = {row["id"]: row for row in connection.execute(_QUERIES["summaries"], parameters)}
    recipients: dict[UUID, list[Recipient]] = defaultdict(list)
    for row in connection.execute(_QUERIES["results"], parameters):
        recipients[row.pop("id")].append(Recipient(**row))
    return [
        _summary(mails[match.id], recipients[match.id], match)
        for match in matches
        if match.id in mails and match.id in recipients
    ]


def _summary(mail: dict[str, Any], recipients: list[Recipient], match: Match) -> dict[str, Any]:
    numbered = (one for one in recipients if match.number and one.number == match.number)
    asked = recipient_among(recipients, match.hashes) or next(numbered, None)
    answer = gravest(answer_for(mail, one) for one in ([asked] if asked else recipients))
    summary = mail | {"found_by": match.by, "level": answer.level, "result": answer.headline}
    if asked is None:
        return summary
    may_be_sent = mail["state"] == "accepted" or mail["in_doubt"]
    return summary | {
        "delivery": asked.status or ("unknown" if may_be_sent else None),
        "delivery_reason": asked.reason,
        "resent_as": asked.resent_as,
        "recipient_number": asked.number,
    }


def _by_address(connection: Connection, text: str, tenant: str | None, most: int) -> list[Match]:
    # An application may have enqueued the very slip, such as a comma at the end.
    readings = dict.fromkeys([pasted_address(text), text])
    hashes = [hashed for one in readings for hashed in address_hashes(connection, one)]
    parameters = {"hashes": list(set(hashes)), "tenant": tenant, "most": most}
    [row] = connection.execute(_QUERIES["by_address"], parameters)
    return [Match(mail_id, "address", hashes) for mail_id in row["ids"]]


def _add_by_key(
    connection: Connection, found: Found, readings: list[str], limits: dict[str, Any]
) -> None:
    """Whole keys and then their starts, for the first of the readings that has any."""
    bounds = {"most_tenants": MOST_TENANTS, "most_keys": MOST_KEYS}
    for text in readings:
        parameters = limits | bounds | {"text": text}
        [whole] = connection.execute(_QUERIES["by_key"], parameters)
        [begun] = connection.execute(_QUERIES["by_key_beginning"], parameters)
        found.add([Match(mail_id, "key") for mail_id in whole["ids"]])
        found.add([Match(mail_id, "start of key") for mail_id in begun["ids"]])
        found.has_untried_tenants, found.has_unread_keys = whole["is_cut"], begun["is_cut"]
        if whole["ids"] or begun["ids"]:
            return


def _add_by_foreign_id(
    connection: Connection, found: Found, readings: list[str], limits: dict[str, Any]
) -> None:
    # Of a Message-ID, the part before the @-sign is the provider's ID or our own.
    stem = readings[-1].partition("@")[0]
    if limits["first_ref"] is None and (mail_id := look_up_id(connection, stem)):
        found.add([Match(mail_id, "ID")])
    ids = {"provider_ids": list({stem, stem.lower()}), "correlation_ids": readings}
    [row] = connection.execute(_QUERIES["by_foreign_id"], limits | ids | {"most_read": MOST_READ})
    found.add([Match(mail_id, "provider's or correlation ID") for mail_id in row["ids"]])
    found.next_ref, found.reached = row["next_ref"], row["reached"]
