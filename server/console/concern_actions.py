"""Where in the console an operator acts on a concern."""

from dataclasses import dataclass

from ...operations.configuration.tenants import DEFAULTS
from ...operations.health.concerns import Concern
from ...operations.health.holds import PROVIDER_FAILURES
from .rendering import link

_DEAD_LETTERS = ("dead_letters", "quarantine_rate", "outcome_unknown", "old_dead_letters")


@dataclass(frozen=True)
class Action:
    label: str
    url: str
    changes_things: bool = False


def can_be_tried(concern: Concern) -> bool:
    return concern.cause in (*PROVIDER_FAILURES, "failover", "own_provider")


def action_for(concern: Concern) -> Action | None:
    match concern.cause:
        case "all_paused":
            return Action("Resume", link("/resume", tenant=DEFAULTS), changes_things=True)
        case "provider_paused":
            return Action("Resume", link("/resume", provider=concern.name), changes_things=True)
        case "provider_failed" | "provider_suppressed":
            return Action("Review", link("/provider-failures"))
        case cause if cause in _DEAD_LETTERS:
            return Action("Review", link("/dead-letters", reason=concern.reason))
        case _ if concern.scope == "tenant":
            return Action("See tenant", link("/tenants", name=concern.name))
        case _:
            return Action("See who waits", link("/tenants")) if concern.late else None
