"""`sendonce setup`."""

from ...connectors.connector import ensure_connector
from ...connectors.publication import require_logical_wal
from ...store import schema
from ...streams.topics import ensure_topics
from ..output import say
from ..settings import load_settings


def setup() -> None:
    """Run it again after an upgrade or a change of settings, or to repair the connector."""
    settings = load_settings()
    names = settings.names

    roles_not_made = schema.install(settings)
    say(f"Schema     ready, for the namespace {settings.namespace}")
    if roles_not_made:
        roles = ", ".join(names.role(duty) for duty in roles_not_made)
        say(f"Roles      not made, as this login may not create roles: {roles}")

    with schema.open_installation(settings) as connection:
        if settings.kafka is None:
            schema.set_streaming(connection, False)
            say("Kafka      not configured: the sweep sends everything")
            return

        require_logical_wal(connection)
        created = ensure_topics(settings.kafka, names)
        say(f"Topics     {'created ' + ', '.join(created) if created else 'ready'}")
        schema.set_streaming(connection, True)
        ensure_connector(settings.kafka, settings, connection)
        say(f"Connector  {names.connector} streams from the slot {names.slot}")
