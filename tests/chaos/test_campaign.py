"""A brief campaign, on a stack of its own."""

from collections import Counter

import pytest

from bench.chaos.campaign import run_campaign
from bench.chaos.plan import KINDS, Plan
from bench.chaos.providers import FAULTS

# These take long, or need root or a C compiler. Only `./dev chaos` has them.
SLOW = [
    *("upgrade", "failover", "full_disk", "rotate_key", "apply_limits"),
    *(kind for kind in KINDS if "_clock_" in kind or kind.startswith("slow_link")),
    *(f"cut_link_{provider}" for provider in FAULTS),
]


def planned(plan):
    return Counter(kind for lane in plan.schedule().values() for _, kind in lane)


def test_a_full_plan_repeats_from_its_seed_and_has_three_of_each_kind():
    plan = Plan(seed=1)
    assert plan.schedule() == Plan(seed=1).schedule() != Plan(seed=2).schedule()
    # The upgrade comes once, before the lanes.
    assert planned(plan).total() == plan.faults - 1
    assert all(planned(plan)[kind] >= 3 for kind in plan.kinds if kind != "upgrade")
    assert not {"drop_slot", "failover"} & planned(Plan(seed=1, stream_only=True)).keys()


def test_faults_that_copy_all_that_is_stored_come_early():
    plan = Plan(seed=1, faults=1000, minutes=30)
    times = [at for at, kind in plan.schedule()["services"] if kind == "failover"]
    assert 0 < max(times) < plan.seconds / 3


@pytest.mark.timeout(480)
def test_the_promises_hold_through_each_quick_kind_of_fault(tmp_path):
    kinds = Plan(seed=1, without=SLOW).kinds
    plan = Plan(seed=1, notifications=4000, faults=len(kinds), minutes=0.6, without=SLOW)
    report = run_campaign(plan, tmp_path)

    assert report["problems"] == []
    assert report["broken"].keys() >= {"lost", "duplicated", "stale", "over_budget", "stuck"}
    # On a slow machine a provider can stay paused until the end, and so miss its last faults.
    assert all(line.partition(":")[0] in FAULTS for line in report["failed_injections"])
    assert report["faults"] >= len(kinds) / 2
    assert report["states"].keys() >= {"accepted", "cancelled", "expired"}
    assert report["rolled_back"] > 0
    assert report["broken"]["regrouped"] == 0
    batches = report["batches"]
    assert batches["members"] > report["committed"] / 2
    for fate in ("cancelled", "erased", "invalid"):
        assert batches[f"members_{fate}_in_doubt"] > 0, batches
    assert batches["members_freed"] > 0
