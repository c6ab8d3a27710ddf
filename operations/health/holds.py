"""Concerns about what holds mail back, or would hold the next mail."""

from collections.abc import Iterator
from dataclasses import replace

from ..amounts import counted, spoken
from ..configuration.tenants import DEFAULTS
from ..status import Status
from .causes import CAUSES, Nature
from .concerns import Concern
from .waits import LATE_SECONDS, Wait, described

# A failure of the provider, whoever's mail met it.
PROVIDER_FAILURES = ("credential", "outage", "cut_off", "throttled", "domain", "retry")
# Each is a failure from the start. The first are that only with mail waiting.
_GRAVE_WITH_MAIL = ("no_worker", "no_provider", "default_route")
_GRAVE = ("restore", "all_paused", "credential", "outage", "cut_off")
# Mail goes in spite of these, only more slowly.
_SLOWING = (
    *("sending", "stream", "worker", "interrupted", "retry"),
    *("tenant_rate", "provider_rate", "throttled"),
)
_STOPPED = {
    "tenant": "That tenant's mail is not going out. It holds no other tenant's.",
    "policy": "Mail under that policy is not going out. It holds no other mail.",
    "domain": "Mail from that domain is not going out. It holds no other mail.",
    "credential": "Mail is not going out with that credential.",
    "provider": "Mail is not going out through that provider.",
}


def hold_concerns(status: Status) -> Iterator[Concern]:
    standing = {_key(wait): wait for wait in _standing(status)}
    for key, wait in (standing | {_key(wait): wait for wait in status.waits}).items():
        if key in standing or wait.is_long or _needs_attention_at_once(wait):
            yield _with_its_mail(_narrowed(_concern(wait), wait, status), wait)


def worker_concerns(status: Status) -> Iterator[Concern]:
    for pause in status.cut_off_workers:
        name, provider = pause["name"], pause["provider"]
        yield Concern(
            "worker_cut_off",
            "warning",
            f"The worker {name} cannot connect to the provider {provider}",
            "Check that worker's DNS, proxy and firewall, or replace it.",
            "worker",
            name,
            effect="Mail is going out through the other workers.",
            provider=provider,
        )
    for name in status.workers["refusing_settings"]:
        yield Concern(
            "settings_refused",
            "warning",
            f"The worker {name} has not taken its changed settings",
            "`settings.refused` in its log says why. Correct them, or restart it if need be.",
            "worker",
            name,
            effect="It goes on sending with the old ones.",
        )


def sole_tenant(status: Status, provider: str | None) -> str | None:
    """The only tenant that is routed to a provider, unless a policy or the defaults are too."""
    routes = [route for route in status.routes if provider in route.providers]
    users = [user for route in routes for user in route.tenants or [DEFAULTS]]
    return users[0] if len(users) == 1 and users != [DEFAULTS] else None


def _key(wait: Wait) -> tuple[str, str | None, str | None]:
    return wait.cause, wait.name, wait.provider


def _needs_attention_at_once(wait: Wait) -> bool:
    """A service that is only busy is waited for, like a budget."""
    is_fault = CAUSES[wait.cause].nature is Nature.FAULT
    return wait.cause == "daily_cap" or (is_fault and not (wait.reason or "").endswith("_busy"))


def _standing(status: Status) -> Iterator[Wait]:
    """What is a concern even while no mail waits for it."""
    if status.workers["alive"]:
        yield from _unknown_providers(status)
    else:
        yield described("no_worker")
    if status.held_mail:
        yield described("restore")
    for tenant in status.paused_tenants:
        yield described("all_paused") if tenant == DEFAULTS else described("tenant_paused", tenant)
    for pause in status.pauses:
        provider = pause["provider"]
        name = pause["sender_domain"] or provider
        yield described(pause["cause"], name, provider, pause["reason"])


def _unknown_providers(status: Status) -> Iterator[Wait]:
    for route in status.routes:
        if missing := ", ".join(name for name in route.providers if name not in route.running):
            if route.policy:
                yield described("policy_route", route.policy, missing)
            elif route.tenants == [DEFAULTS]:
                yield described("default_route", None, missing)
            else:
                yield from (described("no_provider", name, missing) for name in route.tenants)


def _concern(wait: Wait) -> Concern:
    stops_mail = wait.cause not in _SLOWING
    if wait.cause in ("no_worker", "all_paused"):
        effect = "No mail is going out."
    elif wait.cause == "throttled":
        effect = "Mail goes out only as fast as the provider takes it."
    elif not stops_mail:
        effect = "It slows mail down, and stops none."
    elif wait.scope == CAUSES[wait.cause].scope and wait.scope in _STOPPED:
        effect = _STOPPED[wait.scope]
    else:
        effect = "The mail that it concerns is not going out. It holds no other mail."
    is_grave = wait.cause in _GRAVE or (wait.cause in _GRAVE_WITH_MAIL and wait.count)
    return Concern(
        wait.cause,
        "failed" if is_grave else "warning",
        wait.what,
        wait.fix,
        wait.scope,
        wait.name,
        stops_mail,
        effect,
        wait.provider,
        wait.reason,
    )


def _narrowed(concern: Concern, wait: Wait, status: Status) -> Concern:
    """Takes account of who uses the provider, and of where else their mail can go."""
    # Mail in doubt never moves to another provider, so it waits even where a failover works.
    if wait.count == wait.in_doubt and (others := _other_providers(status, wait)):
        concern = replace(
            concern,
            cause="failover" if wait.cause in PROVIDER_FAILURES else wait.cause,
            level="warning",
            stops_mail=False,
            effect=f"Mail is going out through {others}"
            + (", unless it is in doubt." if wait.count else "."),
        )
    if wait.cause in PROVIDER_FAILURES and (tenant := sole_tenant(status, wait.provider)):
        return replace(
            concern,
            cause="own_provider",
            level="warning",
            scope="tenant",
            name=tenant,
            headline=f"{concern.headline}, and only the tenant {tenant} uses that provider",
            effect=_STOPPED["tenant"] if concern.stops_mail else concern.effect,
        )
    return concern


def _other_providers(status: Status, wait: Wait) -> str:
    """Where the mail goes instead. Empty unless every route that has the provider has another."""
    if wait.cause in ("throttled", "retry", "provider_rate", "credential_gone"):
        return ""
    names = (wait.provider or "").split(", ")
    routes = [route for route in status.routes if names[0] in route.providers]
    if wait.cause == "no_provider":
        routes = [route for route in routes if wait.name in route.tenants]
    others = [next((one for one in route.usable if one not in names), "") for route in routes]
    return " and ".join(sorted(set(others))) if all(others) else ""


def _with_its_mail(concern: Concern, wait: Wait) -> Concern:
    if not wait.count:
        return concern
    owner = f" of {wait.tenant}" if wait.tenant and concern.scope != "tenant" else ""
    waiting = f"Waiting: {counted(wait.count, 'mail')}{owner}, for up to {spoken(wait.seconds)}."
    concern = replace(concern, effect=f"{concern.effect} {waiting}")
    if not wait.late:
        return concern
    age, why = spoken(max(wait.late.values())), concern.headline
    return replace(
        concern,
        level="failed",
        headline=f"Mail is {age} late: {why[0].lower()}{why[1:]}",
        late=next(priority for priority in LATE_SECONDS if priority in wait.late),
    )
