"""Tenants and providers: their budgets and backlog, and pausing them."""

from starlette.responses import Response

from ...operations.providers import known_provider, list_providers, set_provider
from ...operations.tenants import DEFAULTS, list_tenants, set_tenant, unknown_tenant_warning
from ...store.errors import OperatorError
from .rendering import link, redirect
from .visits import Pages, Visit

pages = Pages()

_MOST_LISTED = 100


@pages.page("GET", "/tenants")
def tenants(visit: Visit) -> Response:
    name = visit.field("name")
    return visit.show(
        "tenants",
        name=name,
        warning=name and unknown_tenant_warning(visit.connection, name),
        tenants=list_tenants(visit.connection, name or None, _MOST_LISTED),
        all_paused=any(row["paused"] for row in list_tenants(visit.connection, DEFAULTS)),
        most=_MOST_LISTED,
        providers=list_providers(visit.connection, visit.resources.delivery),
    )


@pages.page("GET", "/pause", "writer")
@pages.page("GET", "/resume", "writer")
def ask(visit: Visit) -> Response:
    kind, name = _subject(visit)
    return visit.show("pause", kind=kind, name=name, pausing=_is_pausing(visit))


@pages.page("POST", "/pause", "writer")
@pages.page("POST", "/resume", "writer")
def set_paused(visit: Visit) -> Response:
    kind, name = _subject(visit)
    change = set_tenant if kind == "tenant" else set_provider
    change(visit.connection, name, {"paused": _is_pausing(visit)}, visit.decision())
    is_one_tenant = kind == "tenant" and name != DEFAULTS
    return redirect(link("/tenants", name=name if is_one_tenant else None))


def _is_pausing(visit: Visit) -> bool:
    return visit.request.url.path.endswith("/pause")


def _subject(visit: Visit) -> tuple[str, str]:
    tenant, provider = visit.field("tenant"), visit.field("provider")
    if bool(tenant) == bool(provider):
        raise OperatorError("Name one tenant or one provider.")
    if tenant:
        return "tenant", tenant
    return "provider", known_provider(visit.connection, visit.resources.delivery, provider)
