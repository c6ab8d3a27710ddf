"""Breaks the real stack under load, heals it, and counts what became of the mail."""

import argparse
import fnmatch
import os
import shutil
import sys
import time
from pathlib import Path

from .campaign import run_campaign
from .plan import KINDS, Plan
from .report import show


def _impossible_here() -> list[str]:
    kinds = []
    if sys.platform != "linux" or os.geteuid() != 0:
        print("No disk is filled: that needs root on Linux, to mount a small one.")
        kinds.append("full_disk")
    if sys.platform != "linux" or not shutil.which("cc"):
        print("No worker's clock is stepped: that needs Linux and a C compiler, `cc`.")
        kinds += ["worker_clock_forward", "worker_clock_back"]
    return kinds


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev chaos", description=__doc__)
    parser.add_argument("--seed", type=int, required=True, help="decides the order of the faults")
    parser.add_argument("--notifications", type=int, default=Plan.notifications)
    parser.add_argument("--faults", type=int, default=Plan.faults)
    parser.add_argument("--minutes", type=float, default=Plan.minutes, help="of load and faults")
    parser.add_argument(
        "--drain-seconds", type=float, default=Plan.drain_seconds, help="without progress, at most"
    )
    parser.add_argument(
        "--stream-only", action="store_true", help="no sweep of new mail, and no fault needs one"
    )
    parser.add_argument(
        "--without",
        nargs="+",
        default=[],
        metavar="KIND",
        help="faults to leave out, such as upgrade or 'smtp:*'",
    )
    options = parser.parse_args()
    patterns, options.without = options.without, _impossible_here()
    for pattern in patterns:
        if not (kinds := fnmatch.filter(KINDS, pattern.strip().lower())):
            parser.error(f"no fault is called {pattern}. There are {', '.join(KINDS)}")
        options.without += kinds
    plan = Plan(**vars(options))
    if not (plan.notifications > 0 and plan.minutes > 0 and plan.faults >= 0):
        parser.error("--notifications and --minutes must be above 0, and --faults at least 0")

    variant = "-stream-only" if plan.stream_only else ""
    folder = Path("chaos-runs", f"{time.strftime('%Y%m%d-%H%M%S')}-seed-{plan.seed}{variant}")
    print(f"Logs and report.json go to {folder}", flush=True)
    report = run_campaign(plan, folder.resolve())
    show(report)
    return 1 if report["problems"] else 0


if __name__ == "__main__":
    sys.exit(main())
