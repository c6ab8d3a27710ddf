"""Who sends the mail: each tenant's provider, its part of the load, and how it behaves."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sendonce.sandbox.installation import as_toml

if TYPE_CHECKING:
    from .plan import Plan

SENDER = "orders@shop.example"
# Providers send events about this sender's mail only, as each costs several times what a mail does.
TRACKED_SENDER = "orders@tracked.shop.example"
# The providers that the first release has.
RELEASED_PROVIDERS = ("main", "relay")

LIMITED = "limited"  # It sends in bursts, far above its rate.
TEMPLATED = "initech"
HOARDER = "hoarder"  # Its mail falls due all at once.
DAWDLER = "dawdler"  # Its access checks are slow.
DOUBTFUL = "doubtful"  # Its batches are put in doubt on purpose.
# Its long backoff leaves time to withdraw mail that is in doubt.
SLOW_POLICY = "bulk"
# It gives up soon, and its dead letters are not replayed.
BRIEF_POLICY = "brief"


class Tenant(NamedTuple):
    provider: str
    # Its share of the load.
    percent: float = 0
    # But no fewer mails a second than this, so that a small campaign's faults meet mail.
    least: float = 0
    sender: str = SENDER
    is_bad: bool = False


# Most mail goes in batches, since a mail that goes alone costs far more CPU.
TENANTS = {
    "acme": Tenant("main", 35.5),
    "globex": Tenant("main", 18),
    TEMPLATED: Tenant("main", 0.5, 2),
    "hooli": Tenant("main", 0.1, 0.5, TRACKED_SENDER),
    LIMITED: Tenant("main"),
    "umbrella": Tenant("postmark", 22),
    "stark": Tenant("postmark", 12),
    "wayne": Tenant("postmark", 0.1, 0.5, TRACKED_SENDER),
    "relay-a": Tenant("relay", 0.8, 6, TRACKED_SENDER),
    "relay-b": Tenant("relay", 0.4, 3, TRACKED_SENDER),
    "ses-a": Tenant("ses", 0.8, 3, TRACKED_SENDER),
    "ses-b": Tenant("ses", 0.4, 2, TRACKED_SENDER),
    "sendgrid-a": Tenant("sendgrid", 0.9, 4),
    "sendgrid-b": Tenant("sendgrid", 0.3, 1, TRACKED_SENDER),
    "mailgun-a": Tenant("mailgun", 0.9, 4),
    "mailgun-b": Tenant("mailgun", 0.3, 1, TRACKED_SENDER),
    HOARDER: Tenant("main", 7, is_bad=True),
    DOUBTFUL: Tenant("main", is_bad=True),
    # neighbours.py has the mail of these.
    "failing": Tenant("main", is_bad=True),
    "throttled": Tenant("postmark", is_bad=True),
    "greylisted": Tenant("relay", is_bad=True),
    "endless": Tenant("main", is_bad=True),
    DAWDLER: Tenant("main", is_bad=True),
    "bulky": Tenant("main", is_bad=True),
}
BAD_NEIGHBOURS = frozenset(name for name, tenant in TENANTS.items() if tenant.is_bad)
_TEMPLATES = {
    "receipt": "Thank you for order {{ number }}.",
    "comment": "{{ comment | urlize }}",
}


def weights(pace: float, released: bool) -> dict[str, float]:
    """Of the tenants in the steady load, at so many mails a second."""
    return {
        name: max(tenant.percent * pace / 100, tenant.least)
        for name, tenant in TENANTS.items()
        if tenant.percent and (tenant.provider in RELEASED_PROVIDERS or not released)
    }


def limited_rate(plan: "Plan") -> int:
    return max(5, math.ceil(plan.pace * 0.04))


def tenant_limits(plan: "Plan") -> dict[str, int]:
    return {LIMITED: 2 * limited_rate(plan)}


def set_up(run: Callable[..., object], plan: "Plan", directory: Path, released: bool) -> None:
    """`run` takes a command's arguments. `released` is for the first release."""
    if released:
        # The first release has no `apply`.
        run("policy", "set", "default", "--backoff", "1s", "--max-backoff", "2s")
        run("policy", "set", SLOW_POLICY, "--backoff", "4s", "--max-backoff", "4s")
        run("tenant", "set", LIMITED, "--rate", limited_rate(plan), "--burst", limited_rate(plan))
        for name in weights(plan.pace, released):
            if TENANTS[name].provider != "main":
                run("tenant", "set", name, "--route", TENANTS[name].provider)
        return
    (directory / "tenants.toml").write_text(as_toml(configuration(plan)))
    run("apply", directory / "tenants.toml")
    for name, body in _TEMPLATES.items():
        folder = directory / "templates" / name
        folder.mkdir(parents=True)
        (folder / "subject.txt").write_text(f"Your {name}")
        (folder / "body.txt").write_text(body)
    run("template", "push", directory / "templates")


def configuration(plan: "Plan") -> dict[str, Any]:
    """For `sendonce apply`."""
    tenants: dict[str, Any] = {
        name: {"route": [tenant.provider]}
        for name, tenant in TENANTS.items()
        if tenant.provider != "main"
    }
    tenants[LIMITED] = {"rate": limited_rate(plan), "burst": limited_rate(plan)}
    policies = {
        "default": {"backoff": "1s", "max_backoff": "2s"},
        SLOW_POLICY: {"backoff": "4s", "max_backoff": "4s"},
        BRIEF_POLICY: {"backoff": "1s", "max_backoff": "1s", "max_attempts": 3},
    }
    return {"tenants": tenants, "policies": policies}
