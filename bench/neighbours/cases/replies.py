"""Mail that the provider never takes."""

from ..endings import EXHAUSTED, kept, quarantined
from ..stage import BAD_ADDRESS, BAD_MAIL, Stage

_FLOOD = 2000
# Seconds into the window, by when the good tenant's mail is flowing.
_SOON = 0.5


def one_429(stage: Stage) -> None:
    """One mail always gets a 429: four times with `Retry-After: 1`, and then with 10."""
    stage.provider.inject("rate_limit", times=4, recipient=BAD_ADDRESS)
    stage.provider.inject("rate_limit", times=None, recipient=BAD_ADDRESS, retry_after=10)
    stage.send(1, EXHAUSTED, at=_SOON, policy=stage.brief_policy())
    stage.clock_step = 15


def flood_of_429s(stage: Stage) -> None:
    _flood(stage, "rate_limit", "rate_limited")


def flood_of_500s(stage: Stage) -> None:
    _flood(stage, "server_error", "server_error")


def flood_of_refusals(stage: Stage) -> None:
    """Three tenants, whose mail all gets a 401, a 403 and a 422."""
    policy = stage.brief_policy()
    endings = {
        "bad_key": kept("bad_api_key", unless=EXHAUSTED),
        "unverified_domain": kept("unverified_domain"),
        "invalid": kept("invalid_message", unless=quarantined("invalid_message")),
    }
    for number, (fault, ending) in enumerate(endings.items()):
        domain = f"refused-{number}.example"
        stage.provider.inject(fault, times=None, sender_domain=domain)
        email = BAD_MAIL | {"from": f"orders@{domain}"}
        stage.send(1000, ending, at=_SOON, group=fault, tenant=fault, email=email, policy=policy)


def many_bad_tenants(stage: Stage) -> None:
    """Each has one mail that always gets a 500. There are more than a second's requests."""
    tenants = stage.rate * 6 // 5
    stage.provider.inject("server_error", times=None, recipient=BAD_ADDRESS)
    stage.send(tenants, EXHAUSTED, at=_SOON, tenants=tenants, policy=stage.brief_policy())
    stage.clock_step = 15


def _flood(stage: Stage, fault: str, reason: str) -> None:
    stage.provider.inject(fault, times=None, recipient=BAD_ADDRESS)
    stage.send(_FLOOD, kept(reason, unless=EXHAUSTED), at=_SOON, policy=stage.brief_policy())


CASES = (one_429, flood_of_429s, flood_of_500s, flood_of_refusals, many_bad_tenants)
