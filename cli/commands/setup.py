"""`sendonce setup` and `sendonce teardown`."""

from enum import StrEnum
from typing import Annotated

import typer

from ...connectors.config import require_login
from ...connectors.connector import (
    discard_connector,
    ensure_connector,
    reads_elsewhere,
    require_safe_slot,
    stop_streaming,
)
from ...connectors.publication import require_logical_wal
from ...connectors.settings import ConnectorSettings
from ...connectors.slot import slot_status
from ...operations.attachment_store import mark_store
from ...operations.doctor.events import HOW_TO_STOP
from ...operations.doctor.replication import check_unused_slot, check_wal_cap
from ...operations.events import has_events, start_events, stop_events
from ...operations.health.causes import HELD_MAIL, HOW_TO_RELEASE
from ...operations.printouts import connector_printout, sql_printout, topics_printout
from ...operations.restore import (
    count_suspects,
    doubt_restored_mail,
    release_held_mail,
    require_empty_group,
)
from ...store import schema
from ...store.connection import Connection
from ...store.errors import OperatorError
from ...store.script import install_script
from ...streams.topic_retention import apply_topic_retention
from ...streams.topics import ensure_topics
from ..options import Actor, decided_by
from ..output import say
from ..settings import Kafka, Settings, load_settings


class Part(StrEnum):
    SQL = "sql"
    SCHEMA = "schema"
    TOPICS = "topics"
    CONNECTOR = "connector"


PrintOption = Annotated[
    Part | None,
    typer.Option(
        "--print", case_sensitive=False, help="Print one part for its owner, and change nothing."
    ),
]
AfterRestore = Annotated[
    bool,
    typer.Option("--after-restore", help="Put in doubt what may have gone since the backup."),
]
NothingLost = Annotated[
    bool,
    typer.Option("--nothing-lost", help="Let held mail go: the database has every commit."),
]
StopEvents = Annotated[
    bool,
    typer.Option("--stop-events", help="End the webhooks of [events], and drop any that wait."),
]


def setup(
    part: PrintOption = None,
    after_restore: AfterRestore = False,
    nothing_lost: NothingLost = False,
    end_events: StopEvents = False,
    actor: Actor = None,
) -> None:
    """Run it again after an upgrade or a change of settings, or to repair the connector."""
    if sum(map(bool, (part, after_restore, nothing_lost))) > 1:
        raise OperatorError("Give only one of --print, --after-restore and --nothing-lost.")
    if part and end_events:
        raise OperatorError("--print changes nothing, so it does not go with --stop-events.")
    if part:
        typer.echo(_printout(part).encode())
        return

    settings = load_settings()
    names = settings.names
    if end_events and settings.events:
        raise OperatorError("First take [events] out of the settings, and restart the workers.")
    if settings.kafka and settings.kafka.connect_url:
        require_login(settings.kafka, names)  # Before an upgrade shuts the running workers out.
    roles_not_made = schema.install(settings)
    say(f"Schema     ready, for the namespace {settings.namespace}")
    if roles_not_made:
        roles = ", ".join(names.role(duty) for duty in roles_not_made)
        say(f"Roles      not made, as this login may not create roles: {roles}")
    if attachments := settings.attachment_store():
        mark_store(attachments)
        say("Store      ready for attachments")

    with schema.open_installation(settings) as connection:
        if after_restore:
            _recover(settings, connection, decided_by(actor, None).actor)
        elif nothing_lost:
            released = release_held_mail(connection, decided_by(actor, None).actor)
            say(f"Held mail  {'goes on' if released else 'there is none'}")
        elif held := count_suspects(connection):
            _warn(f"{HELD_MAIL}: {held:,}. {HOW_TO_RELEASE}")
        _set_up_events(settings, connection, end_events)
        if settings.kafka:
            _set_up_stream(settings, settings.kafka, connection)
            return
        schema.set_streaming(connection, False)
        say("Kafka      not configured: workers poll Postgres for new mail")
        for leftover in check_unused_slot(connection, names):
            _warn(f"{leftover.detail} {leftover.fix}")


def teardown() -> None:
    """The sweep then sends everything. Topics stay, and `sendonce setup` undoes it."""
    settings = load_settings()
    names = settings.names
    connect = settings.kafka or ConnectorSettings()
    with schema.open_installation(settings) as connection:
        stop_streaming(connect, settings, connection)
    if connect.connect_url:
        say(f"Connector  {names.connector} is gone")
    else:
        say(f"Connector  no `connect_url` is set. If Connect has {names.connector}, delete it")
    say(f"Slot       {names.slot} is gone, with its publication")
    say("Mail       kept. The sweep sends it: remove [kafka] from the workers' settings")


def _recover(settings: Settings, connection: Connection, actor: str) -> None:
    counts = doubt_restored_mail(connection, settings, actor)
    say(f"In doubt   {counts['retry']:,} to be retried under the same key")
    say(f"           {counts['closed']:,} quarantined, unless cancelled or expired")
    say(f"           {counts['dead_letters']:,} that were dead letters already")
    kafka, names = settings.kafka, settings.names
    if kafka is None:
        return
    if kafka.connect_url is None:
        advice = f"have the connector's owner reset its offsets and drop the slot {names.slot}"
        _warn(f"no `connect_url` is set: {advice}")
        return
    if reads_elsewhere(kafka, settings):
        require_empty_group(kafka, names)
    if former := discard_connector(kafka, settings, connection):
        _warn(f"if {former} still runs, drop the slot {names.slot} there")


def _set_up_events(settings: Settings, connection: Connection, end: bool) -> None:
    """A `setup` that only lacks the workers' settings must not cost the application its events."""
    if end:
        say(f"Events     are off. Dropped while waiting: {stop_events(connection):,}")
    elif settings.events:
        start_events(connection)
        say(f"Events     are posted to {settings.events.url.host}")
    elif has_events(connection):
        _warn(f"events are on, but there is no [events]. {HOW_TO_STOP}")


def _set_up_stream(settings: Settings, kafka: Kafka, connection: Connection) -> None:
    names = settings.names
    require_logical_wal(connection)
    require_safe_slot(connection, names)
    for cap in check_wal_cap(connection, names):
        if cap.fix:
            _warn(f"{cap.detail} {cap.fix}")
    created = ensure_topics(kafka, names)
    say(f"Topics     {'created ' + ', '.join(created) if created else 'ready'}")
    for topic, refusal in apply_topic_retention(kafka, names, created).items():
        if refusal:
            _warn(f"could not set the retention of {topic}: {refusal}")
        else:
            say(f"Topics     changed the retention of {topic}")
    schema.set_streaming(connection, True)
    schema.set_events(connection, kafka.events)
    if kafka.events:
        say(f"Events     go to {names.events_topic}")
    slot = slot_status(connection, names)
    if kafka.connect_url is None and slot.active and not slot.foreign:
        say(f"Connector  managed elsewhere, and streams from the slot {names.slot}")
        return
    ensure_connector(kafka, settings, connection)
    say(f"Connector  {names.connector} streams from the slot {names.slot}")


def _printout(part: Part) -> str:
    if part is Part.SCHEMA:
        return install_script()
    settings = load_settings()
    if part is Part.SQL:
        kafka = settings.kafka
        return sql_printout(settings.names, kafka is not None, bool(kafka and kafka.events))
    if settings.kafka is None:
        raise OperatorError(f"--print {part} needs `brokers` under [kafka].")
    if part is Part.TOPICS:
        return topics_printout(settings.kafka, settings.names)
    return connector_printout(settings.kafka, settings)


def _warn(warning: str) -> None:
    say(f"Warning    {warning}", "bold yellow")
