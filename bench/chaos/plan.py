"""What a campaign does, and when. It all follows from the options and the seed."""

import random
from dataclasses import dataclass

from sendonce.sandbox.provider.faults import Fault
from sendonce.sandbox.smtp.faults import FAULTS

LEASE_SECONDS = 3
SESSION_SECONDS = 6
_AT_LEAST = 3

# The faults of one lane take turns, and the lanes overlap.
LANES = {
    "services": ["kill_broker", "kill_connect", "kill_postgres", "drop_slot"],
    "workers": ["kill_worker", "freeze_worker", "rebalance", "rewind_offsets"],
    "inputs": ["garbage", "cut_connections"],
    "resend": [f"resend:{fault}" for fault in Fault],
    "smtp": [f"smtp:{fault}" for fault in FAULTS],
}
# Beyond the few of each kind, the mix leans to faults that restart no server.
_CHEAP = {"kill_worker": 8, "freeze_worker": 6, "rebalance": 3, "garbage": 8, "cut_connections": 8}
_CHEAP |= dict.fromkeys(LANES["resend"], 1)


@dataclass(frozen=True)
class Plan:
    seed: int
    notifications: int = 200_000
    faults: int = 200
    minutes: float = 20
    stream_only: bool = False
    drain_seconds: float = 180

    @property
    def seconds(self) -> float:
        return self.minutes * 60

    @property
    def pace(self) -> float:
        return self.notifications / self.seconds

    @property
    def kinds(self) -> list[str]:
        kinds = [kind for lane in LANES.values() for kind in lane]
        return [kind for kind in kinds if not (self.stream_only and kind == "drop_slot")]

    def dice(self, purpose: str) -> random.Random:
        return random.Random(f"{self.seed}:{purpose}")

    def schedule(self) -> dict[str, list[tuple[float, str]]]:
        """For each lane, its faults with their seconds from the beginning."""
        dice = self.dice("schedule")
        chosen = (dice.sample(self.kinds, len(self.kinds)) * _AT_LEAST)[: self.faults]
        chosen += dice.choices(list(_CHEAP), list(_CHEAP.values()), k=self.faults - len(chosen))
        dice.shuffle(chosen)
        schedule = {}
        for lane, kinds in LANES.items():
            ours = [kind for kind in chosen if kind in kinds]
            # The end is left free, so that the last faults still meet the full load.
            gap = 0.9 * self.seconds / max(1, len(ours))
            schedule[lane] = [((n + dice.random() / 2) * gap, kind) for n, kind in enumerate(ours)]
        return schedule
