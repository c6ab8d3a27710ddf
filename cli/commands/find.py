"""`sendonce find`."""

from typing import Annotated, Any

import typer

from ...consumers.mail.masking import mask_key
from ...operations.configuration.tenants import unknown_tenant_warning
from ...operations.support.search import MOST_KEYS, MOST_TENANTS, find_mail, search, summarise
from ...store.connection import Connection
from ...store.errors import OperatorError
from ..options import Limit, OnlyTenant
from ..output import AsJson, print_table, report, warn
from ..settings import open_database


def find(
    text: Annotated[
        str | None,
        typer.Argument(help="An address, a key or its start, a link, or any ID of the mail."),
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Only by this address: in to, cc or bcc.")
    ] = None,
    tenant: OnlyTenant = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """For as long as the evidence is kept. `sendonce show ID` tells more."""
    if (text is None) == (to is None):
        raise OperatorError("Give either the text to search for, or an address with --to.")
    with open_database() as connection:
        if to is None:
            found = _search_all_mail(connection, text or "", tenant, limit)
        else:
            found = find_mail(connection, to, tenant, limit)
        nothing = "No mail matches." if to is None else "No mail to that address is on record."
        report(found, as_json, _print, if_empty=nothing)
        if tenant is not None and not found:
            warn(unknown_tenant_warning(connection, tenant))


def _search_all_mail(
    connection: Connection, text: str, tenant: str | None, most: int
) -> list[dict[str, Any]]:
    found = stretch = search(connection, text, tenant, most)
    while stretch.next_ref and len(found.matches) < most:
        stretch = search(connection, text, tenant, most, stretch.next_ref)
        found.add(stretch.matches)
    if found.has_unread_keys:
        warn(f"Only the first {MOST_KEYS:,} keys with that start were read. Give more of the key.")
    if found.has_untried_tenants:
        warn(f"A removed key was tried under only {MOST_TENANTS:,} tenants. Add --tenant.")
    return summarise(connection, found.matches[:most])


def _print(found: list[dict[str, Any]]) -> None:
    print_table(
        ["ID", "Enqueued", "Tenant", "Key", "Found by", "Result"],
        (
            (
                mail["id"],
                mail["created_at"],
                mail["tenant"],
                mask_key(mail["key"]),
                mail.get("to", mail["found_by"]),
                mail["result"],
            )
            for mail in found
        ),
    )
