"""Tenants and providers: their budgets and backlog, pausing them, and trying a provider."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

# Most trials need it, and the first would otherwise wait a tenth of a second for the import.
import aiohttp  # noqa: F401  # pyright: ignore[reportUnusedImport]
from starlette.responses import Response

from ...operations.configuration.providers import known_provider, list_providers, set_provider
from ...operations.configuration.tenants import (
    DEFAULTS,
    list_tenants,
    set_tenant,
    unknown_tenant_warning,
)
from ...operations.health.judgement import judge
from ...operations.health.trial import try_provider
from ...operations.status import read_pauses, read_status
from ...store.errors import OperatorError
from .decisions import Decided, asks_for_decision, decide_once, decision_page
from .paging import paged
from .rendering import link, redirect
from .visits import Pages, Visit

pages = Pages()


@pages.page("GET", "/tenants")
def tenants(visit: Visit) -> Response:
    name = visit.field("name")
    return visit.show(
        "tenants",
        name=name,
        warning=name and unknown_tenant_warning(visit.connection, name),
        listing=paged(
            visit,
            lambda most, skip: list_tenants(visit.connection, name or None, skip + most)[skip:],
        ),
        all_paused=any(row["paused"] for row in list_tenants(visit.connection, DEFAULTS)),
        providers=list_providers(visit.connection, visit.resources.delivery),
        failing=[one for one in read_pauses(visit.connection) if one["cause"] != "provider_paused"],
    )


@pages.page("GET", "/pause", "writer")
@pages.page("GET", "/resume", "writer")
@asks_for_decision
def ask(visit: Visit) -> Response:
    kind, name = _subject(visit)
    return visit.show("pause", kind=kind, name=name, pausing=_is_pausing(visit))


@pages.page("POST", "/pause", "writer")
@pages.page("POST", "/resume", "writer")
def set_paused(visit: Visit) -> Response:
    kind, name = _subject(visit)
    change = set_tenant if kind == "tenant" else set_provider

    def act() -> dict[str, object]:
        change(visit.connection, name, {"paused": _is_pausing(visit)}, visit.decision())
        return {"kind": kind, "name": name, "paused": _is_pausing(visit)}

    return decide_once(visit, "pause", act)


@decision_page(pages, "pause")
def show_paused(visit: Visit, decided: Decided) -> Response:
    kind, name = decided.facts["kind"], decided.facts["name"]
    warning = unknown_tenant_warning(visit.connection, name) if kind == "tenant" else None
    concerns = [
        one
        for one in judge(read_status(visit.connection))
        if one.cause == "all_paused" or name == (one.name if kind == "tenant" else one.provider)
    ]
    return visit.show("paused", decided=decided, warning=warning, concerns=concerns)


@pages.page("POST", "/try", "writer")
def have_workers_probe(visit: Visit) -> Response:
    connection, settings = visit.connection, visit.resources.delivery
    name = known_provider(connection, settings, visit.field("provider"))
    # Resuming is what brings a probe forward, and it must not end an operator's pause.
    if name not in [one["name"] for one in list_providers(connection, settings) if one["paused"]]:
        set_provider(connection, name, {"paused": False}, visit.decision())
    return redirect(link("/try", provider=name))


@pages.page("GET", "/try", "writer")
def show_trial(visit: Visit) -> Response:
    """It asks at each load, so that a reload never shows an old answer."""
    settings = visit.resources.delivery
    name = known_provider(visit.connection, settings, visit.field("provider"))
    own = settings.providers.get(name)
    with ThreadPoolExecutor(1) as meanwhile:
        status = meanwhile.submit(read_status, visit.connection)
        answer = own and asyncio.run(try_provider(name, own))
    concerns = [one for one in judge(status.result()) if one.provider == name]
    return visit.show("try", provider_name=name, answer=answer, concerns=concerns)


def _is_pausing(visit: Visit) -> bool:
    return visit.request.url.path.endswith("/pause")


def _subject(visit: Visit) -> tuple[str, str]:
    tenant, provider = visit.field("tenant"), visit.field("provider")
    if bool(tenant) == bool(provider):
        raise OperatorError("Name one tenant or one provider.")
    if tenant:
        return "tenant", tenant
    return "provider", known_provider(visit.connection, visit.resources.delivery, provider)
