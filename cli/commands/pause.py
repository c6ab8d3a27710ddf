"""`sendonce pause` and `sendonce resume`."""

import asyncio
from typing import Annotated

import typer

from ...operations.configuration.providers import known_provider, set_provider
from ...operations.configuration.tenants import (
    DEFAULTS,
    list_tenants,
    set_tenant,
    unknown_tenant_warning,
)
from ...operations.decision import Decision
from ...operations.health.trial import try_provider
from ...operations.status import read_pauses
from ...store.errors import OperatorError
from ...store.schema import open_installation
from ..options import Actor, Note, decided_by
from ..output import say, warn
from ..settings import load_settings

Tenant = Annotated[str | None, typer.Option(help="A tenant, or '*' for all of them.")]
Provider = Annotated[str | None, typer.Option(help="As in [providers.NAME].")]


def pause(
    tenant: Tenant = None, provider: Provider = None, note: Note = None, actor: Actor = None
) -> None:
    """Its mail waits and costs no attempt. It can still expire or be cancelled."""
    _set_paused(True, tenant, provider, decided_by(actor, note))


def resume(
    tenant: Tenant = None, provider: Provider = None, note: Note = None, actor: Actor = None
) -> None:
    """A provider that the workers paused themselves is asked at once, and its answer is shown."""
    _set_paused(False, tenant, provider, decided_by(actor, note))


def _set_paused(paused: bool, tenant: str | None, provider: str | None, decision: Decision) -> None:
    if (tenant is None) == (provider is None):
        raise OperatorError("Name one thing: --tenant NAME or --provider NAME.")
    done = "Paused" if paused else "Resumed"
    settings = load_settings()
    with open_installation(settings) as connection:
        if provider is not None:
            name = known_provider(connection, settings, provider)
            set_provider(connection, name, {"paused": paused}, decision)
            if paused or all(pause["provider"] != name for pause in read_pauses(connection)):
                say(f"{done} the provider {name}.")
                return
            say(f"Failures have paused {name}. Workers try it now, and go on if it takes mail.")
            if name in settings.providers:
                answer = asyncio.run(try_provider(name, settings.providers[name]))
                say(f"{answer.detail} {answer.fix or ''}".strip())
        elif tenant is not None:
            set_tenant(connection, tenant, {"paused": paused}, decision)
            [now] = list_tenants(connection, tenant)
            if now["name"] == DEFAULTS:
                say("Paused all tenants." if paused else "Resumed all but those paused by name.")
            elif now["paused"] != paused:
                say("All tenants are still paused. Run `sendonce resume --tenant '*'`.")
            else:
                say(f"{done} the tenant {now['name']}.")
            warn(unknown_tenant_warning(connection, tenant))
