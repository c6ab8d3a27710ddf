"""`sendonce erase`."""

from typing import Annotated

import typer

from ...operations import erasure
from ...operations.configuration.tenants import unknown_tenant_warning
from ...store.errors import OperatorError
from ...store.schema import open_installation
from ..options import Actor, DryRun, Note, OnlyTenant, decided_by
from ..output import AsJson, print_fields, report, say, warn
from ..settings import load_settings


def erase(
    recipient: Annotated[str, typer.Option(metavar="ADDRESS", help="In to, cc or bcc.")],
    tenant: OnlyTenant = None,
    dry_run: DryRun = False,
    note: Note = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """It cancels pending mail, also for its other recipients, and cannot be undone."""
    settings = load_settings()
    store, decision = settings.attachment_store(), decided_by(actor, note)
    with open_installation(settings) as connection:
        done = erasure.erase(connection, store, recipient, decision, tenant=tenant, dry_run=dry_run)
        report(done, as_json, _print)
        if tenant is not None and not done.notifications:
            warn(unknown_tenant_warning(connection, tenant))
    if done.objects_busy:
        raise OperatorError(
            "An open transaction may be about to use some of the stored attachments. "
            "The rest is erased. Run this again when it has ended."
        )


def _print(done: erasure.Erasure) -> None:
    if done.dry_run:
        say("Dry run: nothing was changed.", style="bold")
    print_fields(
        {
            "Notifications": done.notifications,
            "Cancelled": done.cancelled,
            "Contents removed": done.contents_removed,
            "Attachments deleted": done.objects_deleted,
            "Attachments that other mail uses": done.objects_shared or None,
        }
    )
