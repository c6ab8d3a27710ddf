"""Compares how each group of mail ended with what is true for it."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase

from bench.rig import Run
from sendonce.store.queries import named_queries

_QUERIES = named_queries(__file__, "endings")


@dataclass(frozen=True)
class Finding:
    text: str
    holds: bool


@dataclass(frozen=True)
class Ending:
    """Patterns for "state reason". All mail must match one, and some mail one of `shown`."""

    shown: tuple[str, ...]
    tolerated: tuple[str, ...] = ()

    def fits(self, found: Counter[str]) -> bool:
        allowed = self.shown + self.tolerated
        return all(_matches(one, allowed) for one in found) and any(
            _matches(one, self.shown) for one in found
        )


def quarantined(*reasons: str) -> Ending:
    return Ending(tuple(f"quarantined {reason}" for reason in reasons))


def kept(*reasons: str, unless: Ending | None = None) -> Ending:
    """Mail behind the first failures may have had no try of its own, and so has no reason."""
    waiting = tuple(f"queued {reason}" for reason in reasons)
    return Ending(waiting + (unless.shown if unless else ()), tolerated=("queued", "attempting*"))


ACCEPTED = Ending(("accepted",))
EXHAUSTED = quarantined("attempts_exhausted", "age_exhausted")
# A backlog that outlasts the trial.
UNDER_WAY = Ending(("accepted",), tolerated=("queued", "queued waiting_for_budget", "attempting*"))


class Endings:
    """A group's name is the correlation ID of its mail."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._endings: dict[str, Ending] = {}
        self._counts = Counter[str]()

    def expect(self, group: str, count: int, ending: Ending) -> None:
        self._endings[group] = ending
        self._counts[group] += count

    def expected_count(self) -> int:
        return self._counts.total()

    def findings(self) -> dict[str, Finding]:
        found = defaultdict[str, Counter[str]](Counter)
        for group, ending, count in self._run.db.execute(_QUERIES["endings"]):
            found[group][ending] = count
        return {
            group: Finding(_describe(group, found[group]), ending.fits(found[group]))
            for group, ending in self._endings.items()
        }


def _matches(ending: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(ending, pattern) for pattern in patterns)


def _describe(group: str, found: Counter[str]) -> str:
    return f"{group}: " + ", ".join(f"{count:,} {ending}" for ending, count in found.most_common())
