"""The kit's own schema in a test database: installed once, and emptied before each test."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from psycopg import sql
from pydantic import SecretStr, TypeAdapter, ValidationError

from ..store import schema
from ..store.connection import Connection, connect
from ..store.errors import OperatorError
from ..store.queries import named_queries, read_sql
from ..store.settings import DatabaseUrl

QUERIES = named_queries(__file__, "kit")

# Settings refuse a space, and a stamp never changes. So no real installation has this namespace,
# and no worker can be started on a schema that has it.
_NAMESPACE = "test kit"
_URL = TypeAdapter[SecretStr](DatabaseUrl)


@dataclass(frozen=True)
class KitDatabase:
    url: SecretStr
    connection: Connection


@contextmanager
def open_database(given_url: str) -> Iterator[KitDatabase]:
    try:
        url = _URL.validate_python(given_url)
    except ValidationError:
        raise OperatorError(
            "sendonce_database_url must be a string like postgresql://user:password@host/database."
        ) from None
    with connect(url) as connection:
        connection.execute(QUERIES["wait_for_other_tests"])
        with connection.transaction():
            connection.execute(QUERIES["limit_lock_waits"])
            if not _keep_installed_schema(connection):
                _install(connection)
            connection.execute(QUERIES["reset"])
        yield KitDatabase(url, connection)


def _keep_installed_schema(connection: Connection) -> bool:
    """Drops the kit's schema from another release, and refuses any that is not the kit's."""
    found = connection.execute(QUERIES["find_schema"]).fetchone()
    if found is None:
        return False
    stamps = connection.execute(QUERIES["namespace"]).fetchall() if found["is_stamped"] else []
    if stamps != [{"namespace": _NAMESPACE}]:
        raise OperatorError(
            f"The database '{connection.info.dbname}' has a sendonce schema that the test kit did "
            "not install. It may hold real mail, so nothing was changed. Point "
            "sendonce_database_url at a test database without one. If your migrations install "
            "sendonce, leave that step out in tests."
        )
    if found["digest"] == _script_digest():
        return True
    connection.execute(QUERIES["drop_schema"])
    return False


def _install(connection: Connection) -> None:
    connection.execute(_script().encode())
    connection.execute(sql.SQL(QUERIES["note_digest"]).format(digest=_script_digest()))


@cache
def _script() -> str:
    """Without the roles, which belong to the whole server."""
    stamp = sql.SQL(schema.QUERIES["stamp_by_script"]).format(
        version=schema.VERSION, namespace=_NAMESPACE, streaming=False, events=False
    )
    parts = [schema.QUERIES["create_schema"], schema.initial_sql(), stamp.as_string()]
    return "\n".join([*parts, read_sql(__file__, "additions")])


@cache
def _script_digest() -> str:
    return hashlib.sha256(_script().encode()).hexdigest()
