"""`sendonce find`."""

from typing import Annotated, Any

import typer

from ...operations.masking import mask_key
from ...operations.recipients import find_mail
from ..dlq_options import Tenant
from ..options import Limit
from ..output import AsJson, print_table, report
from ..settings import open_database


def find(
    to: Annotated[str, typer.Option(metavar="ADDRESS", help="In to, cc or bcc.")],
    tenant: Tenant = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """Newest first, for as long as the evidence is kept. `sendonce show ID` tells more."""
    with open_database() as connection:
        found = find_mail(connection, to, tenant, limit)
    report(found, as_json, _print, if_empty="No mail to that address is on record.")


def _print(found: list[dict[str, Any]]) -> None:
    print_table(
        ["ID", "Enqueued", "Tenant", "Key", "To", "State", "Reason", "Delivery"],
        (
            (
                mail["id"],
                mail["created_at"],
                mail["tenant"],
                mask_key(mail["key"]),
                mail["to"],
                mail["state"] + (", in doubt" if mail["in_doubt"] else ""),
                mail["reason"],
                mail["delivery"],
            )
            for mail in found
        ),
    )
