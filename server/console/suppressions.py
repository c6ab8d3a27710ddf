"""Lifting a suppression."""

import unicodedata
from typing import Any
from uuid import UUID

from starlette.responses import Response

from ...consumers.mail.masking import mask_addresses_in
from ...operations.support.answers import Suppression, suppression_in_words
from ...operations.suppressions import lift_suppression, suppression_of
from ...operations.typed import linked_mail
from ...store.errors import OperatorError
from .decisions import Decided, asks_for_decision, decide_once, decision_page
from .rendering import link
from .sealing import seal, unseal
from .visits import Pages, Visit

pages = Pages()


def lift_link(visit: Visit, tenant: str, address_hash: UUID, mail_link: str = "") -> str:
    """Sealed, since even a hash identifies a person. `mail_link` is the page to come back to."""
    entry = seal(visit.session, "suppression", tenant, str(address_hash), mail_link)
    return link("/suppressions/lift", entry=entry)


@pages.page("GET", "/suppressions/lift", "writer")
@asks_for_decision
def ask(visit: Visit) -> Response:
    tenant, address_hash, mail = _entry(visit)
    entry = suppression_of(visit.connection, tenant, address_hash)
    return visit.show(
        "lift",
        tenant=tenant,
        entry=entry,
        words=entry and suppression_in_words(Suppression(entry["reason"], entry["created_at"])),
        sealed=visit.field("entry"),
        mail=mail,
    )


@pages.page("POST", "/suppressions/lift", "writer")
def confirm(visit: Visit) -> Response:
    tenant, address_hash, mail = _entry(visit)
    # Only the hash is known here, so no address at all may pass.
    note = unicodedata.normalize("NFC", visit.field("note"))
    if mask_addresses_in(note) != note:
        raise OperatorError(
            "The note stays on the record, so it must hold no address. Nothing has changed. "
            "Go back, and name the request instead, such as by its ticket."
        )

    def lift() -> dict[str, Any]:
        reason = lift_suppression(visit.connection, tenant, address_hash, visit.decision())
        return {"tenant": tenant, "reason": reason, "mail": mail}

    return decide_once(visit, "lift", lift, needs_note=True)


@decision_page(pages, "lift")
def lifted(visit: Visit, decided: Decided) -> Response:
    return visit.show("lifted", decided=decided, **decided.facts)


def _entry(visit: Visit) -> tuple[str, UUID, dict[str, Any] | None]:
    opened = unseal(visit.session, "suppression", visit.field("entry"))
    if opened is None:
        raise OperatorError("That link was made under another sign-in. Find the address again.")
    tenant, address_hash, mail_link = opened
    mail_id, number = linked_mail(mail_link)
    return tenant, UUID(address_hash), mail_id and {"id": mail_id, "recipient_number": number}
