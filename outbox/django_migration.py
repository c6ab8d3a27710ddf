"""Installs or upgrades sendonce's schema from a Django migration."""

from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db import DEFAULT_DB_ALIAS
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.operations.base import Operation, OperationCategory

from .schema_file import statements_in


class InstallSchema(Operation):
    """Runs a file made by `sendonce setup --print schema`, from the app's migrations folder."""

    category = OperationCategory.SQL

    def __init__(self, file: str | PathLike[str], database: str = DEFAULT_DB_ALIAS) -> None:
        self.file, self.database = file, database

    def describe(self) -> str:
        return "Install or upgrade sendonce's schema"

    def state_forwards(self, app_label: str, state: Any) -> None:
        """sendonce has no models."""

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any
    ) -> None:
        connection = schema_editor.connection
        # Django's own Postgres operations pass over other databases too.
        if connection.alias != self.database or connection.vendor != "postgresql":
            return
        if not connection.get_autocommit():
            raise CommandError(
                "InstallSchema commits by itself, so it cannot run in a transaction. "
                "Give it a migration of its own, with `atomic = False`."
            )
        package, _ = MigrationLoader.migrations_module(app_label)
        [folder] = import_module(str(package)).__path__
        for statement in statements_in(Path(folder, self.file)):
            schema_editor.execute(statement, params=None)

    def database_backwards(
        self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any
    ) -> None:
        """The schema stays, since it holds mail and the keys that keep mail from being doubled."""
