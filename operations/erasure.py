"""Erases what was written to one recipient, and keeps the evidence that it was."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from obstore.exceptions import BaseError

from ..outbox.attachments import LEAVING, MARKER, AttachmentStore
from ..store.connection import Connection
from ..store.errors import OperatorError, describe
from ..store.queries import named_queries
from .decision import Decision
from .recipients import address_hashes, mail_ids, refuse_the_address_in, require_valid

_QUERIES = named_queries(__file__, "erasure")
_BATCH = 500


@dataclass(frozen=True)
class Erasure:
    """What happened, or in a dry run what would."""

    dry_run: bool
    notifications: int
    cancelled: int
    contents_removed: int
    objects_deleted: int
    # Other mail uses them.
    objects_shared: int
    # An open transaction may be about to use them. A later erasure or retention deletes them.
    objects_busy: int


def erase(
    connection: Connection,
    store: AttachmentStore | None,
    mailbox: str,
    decision: Decision,
    *,
    tenant: str | None = None,
    dry_run: bool = False,
) -> Erasure:
    """Each batch commits by itself, so an interrupted run can simply be repeated."""
    if not dry_run:
        decision.require_note()
    refuse_the_address_in(decision, mailbox)
    hashes = address_hashes(connection, mailbox)
    ids = mail_ids(connection, hashes, tenant)
    if not ids:
        require_valid(mailbox)

    if not dry_run:
        record = {"hashes": hashes, "tenant": tenant, "mails": len(ids), **vars(decision)}
        with connection.transaction():
            connection.execute(_QUERIES["record"], record)
    counts: Counter[str] = Counter()
    for first in range(0, len(ids), _BATCH):
        batch = {"ids": ids[first : first + _BATCH], "dry_run": dry_run, **vars(decision)}
        with connection.transaction():
            [erased] = connection.execute(_QUERIES["erase_mail"], batch)
        counts.update(erased)
    counts.update(_erase_objects(connection, store, ids, dry_run))
    return Erasure(
        dry_run=dry_run,
        notifications=len(ids),
        cancelled=counts["cancelled"],
        contents_removed=counts["emptied"],
        objects_deleted=counts["deleted"],
        objects_shared=counts["shared"],
        objects_busy=counts["busy"],
    )


def _erase_objects(
    connection: Connection, store: AttachmentStore | None, ids: list[UUID], dry_run: bool
) -> Counter[str]:
    with connection.transaction():
        objects = connection.execute(_QUERIES["objects"], {"ids": ids}).fetchall()
    unshared = [one["path"] for one in objects if not one["shared"]]
    counts = Counter(shared=len(objects) - len(unshared))
    if not unshared:
        return counts

    rest = "" if dry_run else " The rest is erased."
    if store is None:
        raise OperatorError(
            f"This mail has stored attachments, and [attachments] is not set.{rest} "
            "Run this again with the workers' settings."
        )
    try:
        # Without it, an unmounted volume would pass for one with nothing to delete.
        store.objects.head(MARKER)
        counts.update(_erase_object(connection, store, path, dry_run) for path in unshared)
    except (OSError, BaseError) as error:
        raise OperatorError(
            f"The attachment store failed with {describe(error)}.{rest} "
            "Check [attachments], and run this again."
        ) from None
    return counts


def _erase_object(connection: Connection, store: AttachmentStore, path: str, dry_run: bool) -> str:
    # In this order, so that an object which retention is moving cannot slip past.
    places = (path, f"{LEAVING}/{path}")
    if not any(_exists(store, place) for place in places):
        return "absent"
    if dry_run:
        return "deleted"
    with connection.transaction():
        [verdict] = connection.execute(_QUERIES["may_delete"], {"path": path})
    if not verdict["allowed"]:
        return "busy"
    for place in places:
        with suppress(FileNotFoundError):
            store.objects.delete(place)
    return "deleted"


def _exists(store: AttachmentStore, place: str) -> bool:
    try:
        store.objects.head(place)
    except FileNotFoundError:
        return False
    return True
