"""One notification's story, without its content."""

from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from ...consumers.mail.masking import mask_addresses_in, mask_mailbox
from ...store.connection import Connection
from ...store.errors import OperatorError
from ...store.queries import named_queries
from ..health.waits import waiting_for
from ..recipients import address_hashes
from ..typed import linked_mail, pasted_address
from .answers import Answer, Recipient, Suppression, answer_for, gravest

_QUERIES = named_queries(__file__, "notifications")
_FIELDS = ("to", "cc", "bcc")


@dataclass(frozen=True)
class Story:
    # Its row of `sendonce.status`, masked recipients, the last refusal's note and the timeline.
    mail: dict[str, Any]
    answers: dict[Recipient, Answer]
    # The recipient who was asked about, or else the one for whom it went worst.
    lead: Recipient

    @property
    def answer(self) -> Answer:
        return self.answers[self.lead]

    @property
    def others(self) -> dict[Recipient, Answer]:
        return {one: answer for one, answer in self.answers.items() if one != self.lead}

    @property
    def words_for_lead(self) -> str | None:
        """Only the provider's last words are kept, and they may be about another recipient."""
        failed = [one for one, answer in self.answers.items() if answer.level == "failed"]
        is_own = failed == [self.lead] and self.lead.status != "withheld"
        return self.mail["note"] if is_own else None

    @property
    def why_no_content(self) -> str | None:
        if self.mail["key"] is not None:
            return None
        is_erased = any(step["event"] == "message.erased" for step in self.mail["timeline"])
        how = "An operator erased" if is_erased else "Retention has removed"
        return f"{how} this mail's content, so its key and addresses can no longer be shown."


def look_up(connection: Connection, id_or_key: str, tenant: str | None = None) -> list[UUID]:
    """The notification with this ID or link, or else those with this key, which may be a UUID."""
    if found := look_up_id(connection, id_or_key):
        return [found]
    [row] = connection.execute(_QUERIES["by_key"], {"key": id_or_key, "tenant": tenant})
    return row["ids"]


def look_up_id(connection: Connection, id_or_link: str) -> UUID | None:
    wanted, _ = linked_mail(id_or_link)
    row = wanted and connection.execute(_QUERIES["by_id"], {"id": wanted}).fetchone()
    return row["id"] if row else None


def look_up_one(connection: Connection, id_or_key: str, tenant: str | None = None) -> UUID:
    found = look_up(connection, id_or_key, tenant)
    if not found:
        raise OperatorError(
            f"No mail has the ID or key '{id_or_key}'. Case matters in keys and tenants. "
            "`sendonce find` searches by more."
        )
    if len(found) > 1:
        raise OperatorError(f"Several tenants use the key '{id_or_key}'. Name one with --tenant.")
    return found[0]


def read_story(connection: Connection, mail_id: UUID, asked: int | None = None) -> Story | None:
    """`asked` is a recipient's number, as a search gives it."""
    parameters = {"id": mail_id}
    mail = connection.execute(_QUERIES["details"], parameters).fetchone()
    if mail is None:
        return None
    mailboxes = [mailbox for field in _FIELDS for mailbox in mail[field]]
    mail["note"] = mail["note"] and mask_addresses_in(mail["note"], mailboxes)
    mail |= {field: [mask_mailbox(mailbox) for mailbox in mail[field]] for field in _FIELDS}
    mail["recipients"] = [address for field in _FIELDS for address in mail[field]]
    mail["timeline"] = connection.execute(_QUERIES["timeline"], parameters).fetchall()

    by_number = _recipients(connection, mail_id)
    wait = None if mail["closed_at"] else waiting_for(connection, mail_id)
    answers = {one: answer_for(mail, one, wait) for one in by_number.values()}
    if not answers:  # Retention has removed the mail meanwhile.
        return None
    worst = gravest(answers.values())
    lead = next(one for one, answer in answers.items() if answer is worst)
    return Story(mail, answers, by_number.get(asked, lead) if asked else lead)


def recipient_number(connection: Connection, mail_id: UUID, mailbox: str) -> int | None:
    results = [Recipient(**row) for row in connection.execute(_QUERIES["results"], {"id": mail_id})]
    found = recipient_among(results, address_hashes(connection, pasted_address(mailbox)))
    if found is None:
        raise OperatorError("That address is not among this mail's recipients.")
    return found.number


def recipient_among(recipients: list[Recipient], hashes: list[UUID]) -> Recipient | None:
    """An international address has several hashes. Its results go by a worker's, the first."""
    own = [one for one in recipients if one.address_hash in hashes]
    return min(own, key=lambda one: (not one.status, hashes.index(one.address_hash)), default=None)


def _recipients(connection: Connection, mail_id: UUID) -> dict[int | None, Recipient]:
    """In the order of the email. Two numbers of one international address give the same one."""
    parameters = {"id": mail_id}
    suppressions = {
        row.pop("address_hash"): Suppression(**row)
        for row in connection.execute(_QUERIES["suppressions"], parameters)
    }
    results = [
        Recipient(**row, suppression=suppressions.get(row["address_hash"]))
        for row in connection.execute(_QUERIES["results"], parameters)
    ]
    named: dict[int | None, Recipient] = {}
    for listed in connection.execute(_QUERIES["mailboxes"], parameters).fetchall():
        mailbox, hashes = listed["mailbox"], [listed["address_hash"]]
        if not mailbox.isascii():
            hashes = address_hashes(connection, mailbox) + hashes
        if found := recipient_among(results, hashes):
            found = replace(found, recipient=listed["recipient"], address=mask_mailbox(mailbox))
            named |= {one.number: found for one in results if one.address_hash in hashes}
    return named | {one.number: one for one in results if one.number not in named}
