"""`sendonce audit`."""

import sys
from datetime import UTC
from typing import Annotated

import orjson
import typer

from ...operations.audit import audit_events
from ..options import PastTime
from ..settings import open_database


def audit(
    tenant: Annotated[str, typer.Option(help="Whose timelines.")],
    since: PastTime = None,
    until: PastTime = None,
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
