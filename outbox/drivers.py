"""Runs one statement on the caller's own connection, inside the caller's own transaction."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, LiteralString, NamedTuple, cast

Rows = Sequence[Sequence[Any]]

_SQLALCHEMY = ("sqlalchemy.orm.Session", "sqlalchemy.orm.scoped_session", "sqlalchemy.Connection")
_SQLALCHEMY_ASYNC = (
    "sqlalchemy.ext.asyncio.AsyncSession",
    "sqlalchemy.ext.asyncio.async_scoped_session",
    "sqlalchemy.ext.asyncio.AsyncConnection",
)
_DJANGO = (
    "django.db.backends.base.base.BaseDatabaseWrapper",
    "django.utils.connection.ConnectionProxy",
)
_CURSORS = ("psycopg.Cursor", "psycopg.AsyncCursor", "psycopg2.extensions.cursor")


class Statement(NamedTuple):
    name: str  # of a file in sql/
    parameters: dict[str, str | None]

    @property
    def sql(self) -> LiteralString:
        return cast(LiteralString, _read_sql(self.name))


def run(connection: Any, statement: Statement) -> Rows:
    connection = _behind_cursor(connection)
    if _is_a(connection, *_SQLALCHEMY):
        with _through_sqlalchemy(statement) as text:
            return connection.execute(text, statement.parameters).all()
    if _is_a(connection, "psycopg.Connection"):
        import psycopg.rows

        # A plain cursor ignores the caller's factories, and unprepared it suits any pooler.
        with psycopg.Cursor(connection, row_factory=psycopg.rows.tuple_row) as cursor:
            return cursor.execute(statement.sql, statement.parameters, prepare=False).fetchall()
    if _is_a(connection, "psycopg2.extensions.connection"):
        import psycopg2.extensions

        return _fetch(connection.cursor(cursor_factory=psycopg2.extensions.cursor), statement)
    if _is_a(connection, *_DJANGO) and getattr(connection, "vendor", None) == "postgresql":
        return _fetch(connection.cursor(), statement)
    raise _unusable(
        connection,
        "a SQLAlchemy Session or Connection, or a psycopg, psycopg2 or Django connection to "
        "Postgres. For an async one, use the function that ends in _async",
    )


async def run_async(connection: Any, statement: Statement) -> Rows:
    connection = _behind_cursor(connection)
    if _is_a(connection, *_SQLALCHEMY_ASYNC):
        with _through_sqlalchemy(statement) as text:
            return (await connection.execute(text, statement.parameters)).all()
    if _is_a(connection, "psycopg.AsyncConnection"):
        import psycopg.rows

        async with psycopg.AsyncCursor(connection, row_factory=psycopg.rows.tuple_row) as cursor:
            await cursor.execute(statement.sql, statement.parameters, prepare=False)
            return await cursor.fetchall()
    raise _unusable(
        connection,
        "a SQLAlchemy AsyncSession or AsyncConnection, or a psycopg AsyncConnection. "
        "For a blocking one, use the function without _async",
    )


@cache
def _read_sql(name: str) -> str:
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def _is_a(connection: Any, *class_paths: str) -> bool:
    """Like isinstance, but imports nothing: a class that is not loaded has no instances."""
    for path in class_paths:
        module, _, name = path.rpartition(".")
        if isinstance(connection, getattr(sys.modules.get(module), name, ())):
            return True
    return False


def _behind_cursor(given: Any) -> Any:
    """The caller's cursor may hold rows that the caller has yet to read, so it is left alone."""
    return given.connection if _is_a(given, *_CURSORS) else given


def _fetch(cursor: Any, statement: Statement) -> Rows:
    with cursor:
        cursor.execute(statement.sql, statement.parameters)
        return cursor.fetchall()


@contextmanager
def _through_sqlalchemy(statement: Statement) -> Iterator[Any]:
    import sqlalchemy.exc

    try:
        yield sqlalchemy.text(statement.sql % {name: f":{name}" for name in statement.parameters})
    except sqlalchemy.exc.StatementError as error:
        error.hide_parameters = True  # or its message would quote the mail
        raise


def _unusable(connection: Any, wanted: str) -> TypeError:
    kind = type(connection)
    return TypeError(
        f"sendonce cannot join a transaction on a {kind.__module__}.{kind.__qualname__}. "
        f"Pass what your transaction runs on, not an engine or a pool: {wanted}."
    )
