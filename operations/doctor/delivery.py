"""The workers, the attachment store, and the providers that mail goes through."""

import asyncio
from collections.abc import Iterator, Sequence

from ...consumers.providers.contract import RequestFailed
from ...consumers.providers.settings import ProviderSettings
from ...consumers.settings import DeliverySettings
from ...store.connection import Connection
from ..amounts import counted
from ..attachment_store import require_marked
from ..health.judgement import judge
from ..health.trial import try_provider
from ..status import read_status
from .findings import Finding, Health, failure, findings_from, ok

_ABOUT_WORKERS = ("no_worker", "restore", "worker_cut_off", "settings_refused")
# Other checks report these, at their own stage.
_REPORTED_ELSEWHERE = (
    "slot",
    "wal",
    "connector",
    "topics",
    "arrival",
    "group",
    "events_late",
    "events_given_up",
)
_MOST_WAITS = 10


def check_workers_and_mail(
    connection: Connection, stream: Sequence[Finding] = ()
) -> Iterator[Finding]:
    status = read_status(connection)
    concerns = [one for one in judge(status, stream) if one.cause not in _REPORTED_ELSEWHERE]
    yield from findings_from("workers", (c for c in concerns if c.cause in _ABOUT_WORKERS)) or [
        ok("workers", f"{status.workers['alive']} running.")
    ]
    yield from findings_from("mail", (c for c in concerns if c.cause not in _ABOUT_WORKERS))
    if not concerns:
        yield ok("mail", "None is late.")
        for wait in status.waits[:_MOST_WAITS]:
            yield ok("mail", f"{wait.what}: {counted(wait.count, 'mail')}.")


def check_attachments(settings: DeliverySettings, namespace: str) -> Iterator[Finding]:
    if settings.attachments:
        require_marked(settings.attachments.open(namespace))
        yield ok("attachments", "The store answers, and is set up for this namespace.")


async def check_providers(settings: DeliverySettings) -> list[Finding]:
    if not settings.providers:
        return [failure("providers", "None is set.", "Add [providers.main] to the settings.")]
    checks = (_check_provider(name, provider) for name, provider in settings.providers.items())
    return [finding for findings in await asyncio.gather(*checks) for finding in findings]


async def _check_provider(name: str, settings: ProviderSettings) -> list[Finding]:
    trial, events = await asyncio.gather(
        try_provider(name, settings), _check_events(name, settings)
    )
    # The event queue shares the provider's login, so it would only repeat that failure.
    if events is None or trial.health == events.health == Health.FAILED:
        return [trial]
    return [trial, events]


async def _check_events(name: str, settings: ProviderSettings) -> Finding | None:
    if settings.service_name is None:
        return None
    if not settings.has_events:
        detail = f"{name} takes no events, so its bounces are neither recorded nor suppressed."
        page = f"docs/reference/providers/{settings.service_name}.md"
        return ok("providers", f"{detail} See {page}.")
    if (queue := settings.open_event_queue()) is None:
        return ok("providers", f"{name} takes events at /webhooks/{name} of `sendonce serve`.")
    try:
        await queue.check()
    except RequestFailed as failed:
        detail = f"Reading the event queue of {name} ended with {failed.result.reason}."
        return failure("providers", detail, "Check the queue's URL, and the login's rights to it.")
    finally:
        await queue.close()
    return ok("providers", f"The event queue of {name} can be read.")
