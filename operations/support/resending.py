"""Sends mail again to those who did not get it. The rules are in admin/resending.sql."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from ...consumers.mail.masking import mask_mailbox
from ...store.connection import Connection
from ...store.queries import named_queries
from ..decision import Decision
from ..replay import Progress

_QUERIES = named_queries(__file__, "resending")
_BATCH = 100

WHY_NOT = {
    "already_resent": "It has been sent again already.",
    "nobody_missed_it": "No recipient is known to have missed it.",
    "content_removed": "Its content has been removed.",
    "cancelled": "The application has cancelled it.",
    "expired": "It has expired.",
    "suppressed": "The address is suppressed. Lift that with "
    "`sendonce suppression remove ADDRESS --tenant NAME`.",
}


class Failure(StrEnum):
    FAILED = "failed"
    SUPPRESSED = "suppressed"
    SOFT_BOUNCED = "soft_bounced"
    BOUNCED = "bounced"
    REFUSED = "refused"


@dataclass(frozen=True)
class Resend:
    """What happened to one mail, or in a dry run what would."""

    id: UUID
    tenant: str
    verdict: str  # "resent", or a key of WHY_NOT.
    to: list[str]  # Masked.
    # Recipients who missed it, and are left out because the tenant suppresses them.
    suppressed: int
    copies: list[UUID]


def undelivered_mail(
    connection: Connection,
    statuses: Sequence[Failure],
    reason: str | None,
    tenant: str | None,
    since: datetime | None,
    until: datetime | None,
) -> list[UUID]:
    """The oldest first. The times are those of the enqueue."""
    failure = {"statuses": list(map(str, statuses)), "reason": reason}
    parameters = {**failure, "tenant": tenant, "since": since, "until": until}
    return [row["id"] for row in connection.execute(_QUERIES["undelivered"], parameters)]


def list_provider_failures(connection: Connection, most: int, skip: int) -> list[dict[str, Any]]:
    """Recipients to whom the provider did not send, and who have no copy yet. The newest first."""
    return connection.execute(
        _QUERIES["provider_failures"], {"most": most, "skip": skip}
    ).fetchall()


def resend(
    connection: Connection,
    ids: Sequence[UUID],
    decision: Decision,
    *,
    statuses: Sequence[Failure] = (),
    reason: str | None = None,
    dry_run: bool = False,
    progress: Progress = lambda done, total: None,
) -> list[Resend]:
    """`statuses` and `reason` narrow the recipients. Safe to repeat, also after an interruption."""
    if not dry_run:
        decision.require_note()
    options = {"statuses": list(map(str, statuses)) or None, "reason": reason, "dry_run": dry_run}
    resends: list[Resend] = []
    for first in range(0, len(ids), _BATCH):
        batch = list(ids[first : first + _BATCH])
        parameters = {"ids": batch, **options, **vars(decision)}
        with connection.transaction():
            rows = connection.execute(_QUERIES["resend"], parameters).fetchall()
        for row in rows:
            masked = [mask_mailbox(mailbox) for mailbox in row.pop("mailboxes")]
            resends.append(Resend(**row, to=masked))
        progress(first + len(batch), len(ids))
    return resends
