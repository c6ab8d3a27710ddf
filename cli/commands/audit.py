"""`sendonce audit`."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import orjson
import typer

from ...operations.audit import audit_events
from ..options import parse_past_time
from ..settings import open_database

Moment = Annotated[
    datetime | None,
    typer.Option(
        parser=parse_past_time, metavar="TIME", help="2030-01-31T09:00Z, or 7d for a week ago."
    ),
]


def audit(
    tenant: Annotated[str, typer.Option(help="Whose timelines.")],
    since: Moment = None,
    until: Moment = None,
) -> None:
    """One event a line, with no content, key or address. The auditor's role is enough."""
    empty = True
    with open_database() as connection, audit_events(connection, tenant, since, until) as events:
        for event in events:
            event["at"] = event["at"].astimezone(UTC)
            sys.stdout.buffer.write(orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE))
            empty = False
    if empty:
        typer.echo("No events were found. Case matters in a tenant's name.", err=True)
