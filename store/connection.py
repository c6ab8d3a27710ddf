"""Connections to the application's database. None relies on session state, so PgBouncer works."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, LiteralString

import psycopg
from psycopg.abc import Buffer
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import DictRow, dict_row
from psycopg.types.datetime import TimestamptzLoader
from pydantic import SecretStr

from .errors import OperatorError
from .queries import named_queries

Connection = psycopg.Connection[DictRow]

_SETTINGS = named_queries(__file__, "connection")

# A peer that vanishes is noticed in about 15 seconds. The URL can override each of these.
_DEFAULTS = {
    "application_name": "sendonce",
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 5,
    "tcp_user_timeout": 15_000,
}


class _CalendarLoader(TimestamptzLoader):
    """Postgres holds times outside Python's years 1 to 9999. They load as the nearest inside."""

    def load(self, data: Buffer) -> datetime:
        text = bytes(data)
        if text.endswith(b" BC") or text == b"-infinity":
            return datetime.min.replace(tzinfo=UTC)
        if text[:5].isdigit() or text == b"infinity":
            return datetime.max.replace(tzinfo=UTC)
        return super().load(data)


class _FixedFormatConnection(Connection):
    """Each transaction brings its own settings, since a pooler keeps none for the session."""

    _settings: LiteralString = _SETTINGS["fix_formats"]

    @contextmanager
    def transaction(self, *arguments: Any, **options: Any) -> Iterator[psycopg.Transaction]:
        is_outermost = self.info.transaction_status == TransactionStatus.IDLE
        with super().transaction(*arguments, **options) as transaction:
            if is_outermost:
                self.execute(self._settings)
            yield transaction


class _ReadCommittedConnection(_FixedFormatConnection):
    _settings = _SETTINGS["fix_formats"] + _SETTINGS["fix_search_path"]

    def execute(self, *arguments: Any, **options: Any) -> psycopg.Cursor[DictRow]:
        if self.info.transaction_status != TransactionStatus.IDLE:
            return super().execute(*arguments, **options)
        with self.transaction():
            return super().execute(*arguments, **options)


def connection_options(url: SecretStr) -> dict[str, Any]:
    try:
        given = conninfo_to_dict(url.get_secret_value())
    except psycopg.ProgrammingError:
        # libpq's own message would quote the password.
        raise OperatorError(
            "The database URL cannot be read. In a password, write % as %25 and @ as %40."
        ) from None
    if "@" in str(given.get("host", "")):
        raise OperatorError("The database URL has two @ signs. In a password, write @ as %40.")
    return {**_DEFAULTS, **given, "autocommit": True, "prepare_threshold": None}


def connect(url: SecretStr) -> Connection:
    """Open an autocommit connection. Wrap every change and report in `connection.transaction()`."""
    return _open(_FixedFormatConnection, url)


def connect_read_committed(url: SecretStr) -> Connection:
    """Like `connect`, but a statement outside a transaction gets one of its own.

    It would otherwise take the database's defaults, and even a read, if serializable, can abort an
    application's transaction that enqueues.
    """
    return _open(_ReadCommittedConnection, url)


def _open(kind: type[Connection], url: SecretStr) -> Connection:
    try:
        connection = kind.connect(**connection_options(url), row_factory=dict_row)
    except psycopg.OperationalError as error:
        raise OperatorError(f"Cannot connect to the database: {error}") from None
    # The database's default may be stricter, and then our locks would not show fresh rows.
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    connection.adapters.register_loader("timestamptz", _CalendarLoader)
    return connection
