"""Runs the faults in their lanes, and notes when each ended. Only one that left a trace counts."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import database_faults, process_faults, settings_faults
from .plan import LINKS, Plan, Schedule
from .scene import Scene, insist
from .stage import Stage
from .topic import Topic
from .upgrade import upgrade

_CAUSES: dict[str, Callable[[Scene], None]] = {
    "kill_broker": process_faults.kill_broker,
    "kill_connect": process_faults.kill_connect,
    "kill_postgres": process_faults.kill_postgres,
    "kill_server": process_faults.kill_server,
    "kill_worker": process_faults.kill_worker,
    "freeze_worker": process_faults.freeze_worker,
    "rebalance": process_faults.rebalance,
    "rewind_offsets": process_faults.rewind_offsets,
    "garbage": process_faults.garbage,
    "drop_slot": process_faults.drop_slot,
    "cut_connections": process_faults.cut_connections,
    "events_refused": partial(process_faults.fail_events, "refuse"),
    "events_hang": partial(process_faults.fail_events, "hang"),
    "events_503": partial(process_faults.fail_events, "503"),
    **{f"cut_link_{link}": partial(process_faults.cut_link, link) for link in LINKS},
    **{f"slow_link_{link}": partial(process_faults.slow_link, link) for link in LINKS},
    "failover": database_faults.failover,
    "full_disk": database_faults.full_disk,
    "database_clock_forward": partial(database_faults.step_clock, 1),
    "database_clock_back": partial(database_faults.step_clock, -1),
    "rotate_key": settings_faults.rotate_key,
    "invalid_settings": settings_faults.invalid_settings,
    "apply_limits": settings_faults.apply_limits,
    "worker_clock_forward": partial(settings_faults.step_worker_clock, 1),
    "worker_clock_back": partial(settings_faults.step_worker_clock, -1),
}
_RETRY_SECONDS = 30
_RECOVERY_SECONDS = 15
_ROUNDS_OF_REPEATS = 2
# The last resort in place of a fault that will not strike.
_STAND_BYS = ("garbage", "slow_link_kafka", "cut_connections", "slow_link_connector")


class Struck(NamedTuple):
    kind: str
    ended_at: float


class Faults:
    def __init__(self, plan: Plan, stage: Stage, topic: Topic) -> None:
        self.injected = 0
        self.ending = threading.Event()
        self._scene = Scene(stage, topic, plan.dice("faults"))
        self.freezes = self._scene.freezes
        self.losses = self._scene.losses
        self.clock_steps = self._scene.clock_steps
        self.notes = self._scene.notes
        self.holds = []
        self._plan = plan
        self._providers = stage.providers
        self._struck: list[Struck] = []
        self._failed: list[str] = []

    def run(self) -> None:
        """Follows the plan. Then, while there is time, it makes up for what did not strike."""
        plan, schedule = self._plan, self._plan.schedule()
        give_up_at = time.monotonic() + 1.15 * plan.seconds
        if plan.upgrades:
            self._attempt("upgrade", partial(upgrade, plan.upgrade_second, self._scene))
        if self._scene.stage.upgraded_at is None:
            raise RuntimeError(f"The upgrade failed. {self._failed}")
        self._run_lanes(schedule)

        planned = Counter(kind for lane in schedule.values() for _, kind in lane)
        for number in range(_ROUNDS_OF_REPEATS + 1):
            if time.monotonic() > give_up_at:
                return
            struck = [kind for kind, _ in self.outcome()[0]]
            missing = list((planned - Counter(struck)).elements())
            if number == _ROUNDS_OF_REPEATS:
                stand_bys = [kind for kind in _STAND_BYS if kind in plan.kinds] * plan.faults
                missing = stand_bys[: plan.faults - len(struck)]
            if len(struck) >= plan.faults:
                return
            self._run_lanes(plan.spread(missing, 0))

    def repair_connector(self) -> None:
        if self._scene.stage.upgraded_at is not None:
            process_faults.repair_connector(self._scene)

    def outcome(self) -> tuple[list[Struck], list[str]]:
        """What struck, and what did not. A provider's fault counts once a request has met it."""
        met = self._providers.outcome()
        return (
            self._struck + [Struck(kind, at) for kind, at in met if at],
            self._failed + [f"{kind}: no request met it" for kind, at in met if not at],
        )

    def _run_lanes(self, schedule: Schedule) -> None:
        lanes = [
            threading.Thread(target=self._run_lane, args=[lane], daemon=True)
            for lane in schedule.values()
        ]
        for lane in lanes:
            lane.start()
        for lane in lanes:
            lane.join()
        deadline = time.monotonic() + 20
        while self._providers.faults_wait() and time.monotonic() < deadline:
            time.sleep(0.5)

    def _run_lane(self, lane: list[tuple[float, str]]) -> None:
        began = time.monotonic()
        for seconds, kind in lane:
            if self.ending.wait(max(0, began + seconds - time.monotonic())):
                self._failed.append(f"{kind}: no time was left")
            elif kind in _CAUSES:
                cause = partial(_CAUSES[kind], self._scene)
                self._attempt(kind, partial(insist, cause, _RETRY_SECONDS))
            else:
                cause = partial(self._providers.inject, kind)
                self._attempt(kind, partial(insist, cause, _RECOVERY_SECONDS))

    def _attempt(self, kind: str, cause: Callable[[], object]) -> None:
        began = time.time()
        try:
            cause()
        except Exception as error:
            self._failed.append(f"{kind}: {error!r}")
            self._log(began, self._failed[-1])
            return
        self.injected += 1
        self._log(began, kind)
        if ":" not in kind:
            self._struck.append(Struck(kind, time.time()))

    def _log(self, began: float, what: str) -> None:
        """At once, so that it outlasts whatever becomes of the campaign."""
        since = time.strftime("%H:%M:%S", time.gmtime(began))
        with (self._scene.stage.logs / "faults.log").open("a") as log:
            log.write(f"{since} for {time.time() - began:5.1f} s  {what}\n")
