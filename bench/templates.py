"""Templated mail against plain mail with the same 2 kB result, and a dry run of 12,000 replays."""

import argparse
import statistics
import time
from typing import Any

from bench.rig import QUERIES, RECEIPT, Run, fresh_run
from sendonce.operations.decision import Decision
from sendonce.operations.templates.versions import push_templates
from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.processes import wait_until
from sendonce.store.connection import connect

SOURCES = {
    "subject": "Your {{ kind }}",
    "text": RECEIPT["text"].replace("order", "{{ what }}", 5),
    "html": RECEIPT["html"].replace("order", "{{ what }}", 5),
}
DATA = {"kind": "receipt", "what": "order"}
TEMPLATED = {"from": RECEIPT["from"], "template": "receipt", "data": DATA}


def push(run: Run, sources: dict[str, str]) -> None:
    with connect(run.store.database_url) as connection:
        push_templates(connection, {"receipt": sources}, Decision("bench"))


def drain(run: Run, email: dict[str, Any], count: int) -> float:
    push(run, SOURCES)
    rate = run.drain(count, email=email)
    last = run.provider.ledger(bodies=True)[-1]
    assert all(last.body[part] == RECEIPT[part] for part in SOURCES)
    return rate


def dry_run_seconds(run: Run, count: int) -> float:
    push(run, SOURCES | {"subject": "{{ mistyped }}"})
    run.enqueue(count, email=TEMPLATED)
    run.start_workers()
    wait_until(lambda: run.value(QUERIES["is_idle"]), "the dead letters", 120)
    push(run, SOURCES)
    began = time.monotonic()
    tally = run.installation.report("dlq", "replay", "--all", "--newest-template", "--dry-run")
    assert (tally["moved"], tally["would_fail_again"]) == (count, 0)
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mails", type=int, default=12_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    plain, templated = [], []
    with LocalStack(kafka=False) as stack, SandboxProvider(latency=0.05) as provider:
        for _ in range(options.runs):
            for rates, email in ((plain, RECEIPT), (templated, TEMPLATED)):
                with fresh_run(stack, provider, kafka=False, recovery_seconds=0.01) as run:
                    rates.append(drain(run, email, options.mails))
        with fresh_run(stack, provider, kafka=False, recovery_seconds=0.01) as run:
            seconds = dry_run_seconds(run, options.mails)

    for name, rates in (("Plain", plain), ("Templated", templated)):
        print(f"{name}: {statistics.median(rates):,.0f} mails/s", [round(rate) for rate in rates])
    print(f"Templated to plain: {statistics.median(templated) / statistics.median(plain):.0%}")
    print(f"Dry run of {options.mails:,} replays on a new version: {seconds:.1f} s")


if __name__ == "__main__":
    main()
