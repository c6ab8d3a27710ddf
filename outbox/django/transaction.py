"""Finds the one transaction that decides whether a mail is sent."""

from collections.abc import Collection
from typing import Any

from django.db import connections
from django.db.transaction import TransactionManagementError

_ADDRESS = ("service", "host", "hostaddr", "port", "dbname")


def deciding_alias(database: str, independent: Collection[str]) -> str:
    """The alias to save on, where `database` is the one that holds sendonce.

    Two connections cannot commit as one. Mail saved before the other's commit would outlive its
    rollback, and mail saved after it would be lost in a crash, so that is refused.
    """
    home = connections[database]
    deciding = [
        connection
        for connection in dict.fromkeys([home, *connections.all(initialized_only=True)])
        if connection.alias not in independent
        and _is_in_transaction(connection)
        and (connection is home or not _is_read_only(connection))
    ]
    if deciding in ([], [home]):
        return database
    if len(deciding) == 1 and _address(deciding[0]) == _address(home):
        return deciding[0].alias
    other = deciding[-1].alias
    raise TransactionManagementError(
        f"The mail was not saved: a transaction is open on the database {other!r}, and mail saved "
        f"on {database!r} cannot commit or roll back with it. Keep sendonce in the database that "
        f"the mail is about, and name that one in the `database` option. If the mail does not "
        f"depend on {other!r}, list it in the `independent_databases` option."
    )


def _is_in_transaction(connection: Any) -> bool:
    if connection.in_atomic_block:
        # TestCase wraps every database in a block that is not the application's.
        return not all(block._from_testcase for block in connection.atomic_blocks)
    return connection.connection is not None and not connection.get_autocommit()


def _is_read_only(connection: Any) -> bool:
    """As on a replica, whose rollback undoes nothing."""
    if connection.vendor != "postgresql" or connection.needs_rollback:
        return False
    with connection.cursor() as cursor:
        cursor.execute("SHOW transaction_read_only")
        return cursor.fetchone()[0] == "on"


def _address(connection: Any) -> list[str]:
    parameters = connection.get_connection_params()
    return [connection.vendor, *(str(parameters.get(name) or "") for name in _ADDRESS)]
