"""What a campaign does, and when. It all follows from the options and the seed."""

import random
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from .providers import FAULTS as PROVIDER_FAULTS

LEASE_SECONDS = 3
SESSION_SECONDS = 6
_AT_LEAST = 3

# The workers' links, and the connector's to Postgres.
LINKS = ("postgres", "kafka", "resend", "smtp", "postmark", "connector")
# The faults of one lane take turns, and the lanes overlap. The upgrade comes before them all.
LANES = {
    "services": [
        *("kill_broker", "kill_connect", "kill_postgres", "drop_slot", "failover", "full_disk"),
        *("database_clock_forward", "database_clock_back"),
    ],
    "workers": ["kill_worker", "freeze_worker", "rebalance", "rewind_offsets", "kill_server"],
    "inputs": ["garbage", "cut_connections", "events_refused", "events_hang", "events_503"],
    "network": [f"{harm}_link_{link}" for harm in ("cut", "slow") for link in LINKS],
    "settings": [
        *("rotate_key", "invalid_settings", "apply_limits"),
        *("worker_clock_forward", "worker_clock_back"),
    ],
    **PROVIDER_FAULTS,
}
KINDS = ["upgrade", *(kind for lane in LANES.values() for kind in lane)]
# Two lose the slot. After the others, the sweep takes new mail that is dated in the future.
_NEED_THE_SWEEP = ("drop_slot", "failover", "database_clock_forward", "database_clock_back")
# These copy or read all that is stored, so they come in the first fifth.
_EARLY = ("failover", "rewind_offsets")
# Beyond the few of each kind, the mix leans to faults that start no process and stop little mail.
_WEIGHTS = {
    **{kind: 1 for lane in PROVIDER_FAULTS.values() for kind in lane},
    **{f"cut_link_{link}": 1.5 for link in LINKS},
    **{f"slow_link_{link}": 4 for link in LINKS},
    **{"garbage": 20, "cut_connections": 12, "kill_worker": 6, "freeze_worker": 8, "rebalance": 2},
    **{"rotate_key": 4, "invalid_settings": 4, "worker_clock_forward": 2, "worker_clock_back": 2},
    **{"database_clock_forward": 1, "database_clock_back": 1},
}

Schedule = dict[str, list[tuple[float, str]]]


@dataclass(frozen=True)
class Plan:
    seed: int
    notifications: int = 200_000
    faults: int = 500
    minutes: float = 20
    stream_only: bool = False
    drain_seconds: float = 180
    without: Collection[str] = ()

    @property
    def seconds(self) -> float:
        return self.minutes * 60

    @property
    def pace(self) -> float:
        return self.notifications / self.seconds

    @property
    def kinds(self) -> list[str]:
        left_out = {*self.without, *(_NEED_THE_SWEEP if self.stream_only else ())}
        return [kind for kind in KINDS if kind not in left_out]

    @property
    def upgrades(self) -> bool:
        return "upgrade" in self.kinds and self.faults > 0

    @property
    def upgrade_second(self) -> float:
        """Soon, since the old release falls behind at once, as it sends no batches."""
        return min(5, self.seconds / 10) if self.upgrades else 0

    def dice(self, purpose: str) -> random.Random:
        return random.Random(f"{self.seed}:{purpose}")

    def schedule(self) -> Schedule:
        """For each lane, its faults with their seconds from the end of the upgrade."""
        dice = self.dice("schedule")
        kinds, count = [one for one in self.kinds if one != "upgrade"], self.faults - self.upgrades
        chosen = (dice.sample(kinds, len(kinds)) * _AT_LEAST)[:count]
        weights = [_WEIGHTS.get(kind, 0.001) for kind in kinds]
        chosen += dice.choices(kinds, weights, k=count - len(chosen)) if kinds else []
        chosen.sort(key=lambda kind: dice.random() / (5 if kind in _EARLY else 1))
        # The end is left free, so that the last faults still meet the full load.
        return self.spread(chosen, 0.9 * self.seconds - self.upgrade_second)

    def spread(self, kinds: Iterable[str], seconds: float) -> Schedule:
        dice, kinds, schedule = self.dice("times"), list(kinds), {}
        for lane, members in LANES.items():
            ours = [kind for kind in kinds if kind in members]
            gap = seconds / max(1, len(ours))
            schedule[lane] = [((n + dice.random() / 2) * gap, kind) for n, kind in enumerate(ours)]
        return schedule
