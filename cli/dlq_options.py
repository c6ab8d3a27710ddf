"""The filters that only the `sendonce dlq` commands take."""

from datetime import datetime
from typing import Annotated

import typer

from .options import parse_past_time

Reason = Annotated[str | None, typer.Option(help="Only with this reason code.")]
Policy = Annotated[str | None, typer.Option(help="Only under this policy.")]
QuarantinedAt = Annotated[
    datetime | None,
    typer.Option(
        parser=parse_past_time, metavar="TIME", help="2030-01-31T09:00Z, or 2h for two hours ago."
    ),
]
