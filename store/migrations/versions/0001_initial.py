"""The whole schema, from the files in store/sql."""

from alembic import op

from sendonce.store.schema import initial_sql

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.get_bind().exec_driver_sql(initial_sql(), execution_options={"no_parameters": True})
