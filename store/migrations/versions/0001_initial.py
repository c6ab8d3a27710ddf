"""The whole schema, from the files in store/sql."""

from alembic import context, op

revision = "0001"
down_revision = None


def upgrade() -> None:
    schema = context.config.attributes["initial_sql"]
    op.get_bind().exec_driver_sql(schema, execution_options={"no_parameters": True})
