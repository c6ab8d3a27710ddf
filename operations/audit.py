"""A tenant's evidence, for export. It needs only the auditor's role."""

from collections.abc import Generator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from psycopg import ServerCursor

from ..store.connection import Connection
from ..store.errors import OperatorError
from ..store.queries import read_sql

_EVENTS = read_sql(__file__, "audit")
_ROWS_A_FETCH = 2000


@contextmanager
def audit_events(
    connection: Connection,
    tenant: str,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Generator[ServerCursor[dict[str, Any]]]:
    """Events in the order of their writing, from one snapshot, fetched as they are read."""
    if since and until and since >= until:
        raise OperatorError("--since must be earlier than --until.")
    with connection.transaction(), connection.cursor("audit") as events:
        events.itersize = _ROWS_A_FETCH
        yield events.execute(_EVENTS, {"tenant": tenant, "since": since, "until": until})
