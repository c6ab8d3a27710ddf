"""Alembic's entry point. `store.schema` hands it a connection inside a transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table="schema_version",
    version_table_schema="sendonce",
)
context.run_migrations()
