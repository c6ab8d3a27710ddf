"""`sendonce worker`: the one place that composes the sender, the stream, events and retention."""

import asyncio
import gc
import signal
from typing import TYPE_CHECKING

import structlog
import typer
import uvloop

from ...consumers.events import EventPoster
from ...consumers.worker import Sender
from ...operations.events import start_events
from ...operations.retention.removal import Retention
from ...store.database import Database
from ...store.errors import OperatorError
from ...store.schema import open_installation
from ..health import Health, WatchedDatabase
from ..logs import configure_logs
from ..monitoring import Monitoring
from ..open_files import allow_open_files
from ..settings import Kafka, Settings
from ..settings_watch import SettingsWatch
from ..tracing import exported_spans

if TYPE_CHECKING:
    from ...consumers.tracing import Spans
    from ...streams.stream import Stream

log = structlog.get_logger()


def worker() -> None:
    """Run as many as you like. SIGTERM or Ctrl-C lets the sends in flight finish first."""
    watch = SettingsWatch()
    settings = watch.settings
    _require_a_provider(settings)
    if settings.kafka is None:
        # No stream will bring new mail, so the sweep has nothing to wait for.
        settings = settings.model_copy(update={"recovery_seconds": 0})
    with open_installation(settings) as connection:
        if settings.events:
            start_events(connection)  # Before this worker closes any mail.
    configure_logs(settings.log_level)
    allow_open_files(4 * settings.concurrency + 256)
    # Before any mail is claimed, since the port may be taken.
    monitoring = Monitoring(settings) if settings.monitoring_port else None
    try:
        with exported_spans() as spans:
            uvloop.run(_work(settings, watch, monitoring, spans))
    except* OperatorError as refusals:
        log.error("worker.failed", error=str(refusals.exceptions[0]))
        raise typer.Exit(1) from None
    except* Exception:
        log.exception("worker.failed")
        raise typer.Exit(1) from None


def _require_a_provider(settings: Settings) -> None:
    if not settings.providers:
        raise OperatorError(
            "No provider is set. Add [providers.main] with kind and api_key to the settings "
            "file, or set SENDONCE_PROVIDERS__MAIN__API_KEY."
        )


async def _work(
    settings: Settings, watch: SettingsWatch, monitoring: Monitoring | None, spans: "Spans | None"
) -> None:
    stopping = _stop_on_signal()
    database = WatchedDatabase(settings.database_url)
    sender = Sender(database, settings, settings.attachment_store(), spans)
    health = Health(sender, database, settings)

    def adopt(changed: Settings) -> None:
        _require_a_provider(changed)
        sender.adopt(changed, changed.attachment_store())
        database.log_in_with(changed.database_url)
        health.adopt(changed)

    watch.follow(adopt)
    sender.claims.has_refused_settings = lambda: watch.has_refused
    if monitoring:
        monitoring.serve(health)
        watch.follow(monitoring.adopt)
    stream = _open_stream(settings, settings.kafka, sender, spans) if settings.kafka else None
    # The sweep starts first: it needs no broker.
    sending = asyncio.create_task(sender.run())
    log.info("worker.started", namespace=settings.namespace, kafka=settings.kafka is not None)

    duties = [sending, *([asyncio.create_task(stream.run())] if stream else [])]
    drained = asyncio.Event()
    if settings.events:
        duties.append(asyncio.create_task(_post_events(watch, drained)))
    chores = [asyncio.create_task(_retain(watch)), asyncio.create_task(watch.run())]
    _tune_garbage_collection()
    await asyncio.wait([stopping, *duties], return_when=asyncio.FIRST_COMPLETED)

    health.draining = True
    for chore in chores:
        chore.cancel()
    log.info("worker.draining", in_flight=sender.dispatcher.in_flight)
    if stream:
        stream.pause_intake()
    sender.dispatcher.stop()
    await asyncio.wait([sending])
    drained.set()
    if stream:
        stream.stop()
    await asyncio.wait([*duties, *chores])
    await health.close()
    await sender.close()
    await database.close()
    for duty in duties:
        duty.result()
    log.info("worker.stopped")


async def _post_events(watch: SettingsWatch, until: asyncio.Event) -> None:
    assert watch.settings.events
    database = _own_database(watch)
    poster = EventPoster(database, watch.settings.events)

    def adopt(changed: Settings) -> None:
        assert changed.events, "Only a restart takes the table away."
        poster.settings = changed.events

    watch.follow(adopt)
    try:
        async with asyncio.TaskGroup() as tasks:
            posting = tasks.create_task(poster.run())
            await until.wait()
            posting.cancel()
    finally:
        await poster.close()
        await database.close()


async def _retain(watch: SettingsWatch) -> None:
    database = _own_database(watch)
    retention = Retention(database, watch.settings.retention, watch.settings.attachment_store())
    watch.follow(lambda changed: retention.use_store(changed.attachment_store()))
    try:
        await retention.run()
    finally:
        await database.close()


def _own_database(watch: SettingsWatch) -> Database:
    """Connections for one duty, so that it never takes a delivery's turn."""
    database = Database(watch.settings.database_url)
    watch.follow(lambda changed: database.log_in_with(changed.database_url))
    return database


def _stop_on_signal() -> asyncio.Future[None]:
    loop = asyncio.get_running_loop()
    stopping = loop.create_future()

    def stop() -> None:
        if not stopping.done():
            stopping.set_result(None)
        # A second Ctrl-C ends the process at once. Leases make that safe.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop)
    return stopping


def _open_stream(
    settings: Settings, kafka: Kafka, sender: Sender, spans: "Spans | None"
) -> "Stream":
    # Here, since Faust is slow to import and a worker without Kafka has no use for it.
    from ...streams.logs import quiet_kafka_logs
    from ...streams.metrics import JOINED
    from ...streams.stream import Stream

    quiet_kafka_logs()
    stream = Stream(kafka, settings.names, sender.dispatcher.offer, sender.claims.set_aside, spans)
    JOINED.set_function(lambda: stream.joined)
    return stream


def _tune_garbage_collection() -> None:
    """Mail makes few cycles, and the default thresholds would cost a third of the throughput."""
    gc.freeze()
    gc.set_threshold(50_000)
