"""Steady load through Kafka, with one application transaction held open for the middle half.

Latency runs from enqueue to the stored acceptance. While the transaction is open Postgres must
keep the WAL since its start, so the verdict asks that the slot lets go of it afterwards.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psycopg

from bench.rig import OUT_OF_REACH, SHORT, Run, fresh_run, sleep_until
from bench.usage import megabytes
from sendonce.outbox import Email, enqueue
from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.stack.local import LocalStack
from sendonce.store.queries import named_queries

QUERIES = named_queries(__file__, "soak")
OUTBOX_SECONDS = 18
HEADINGS = (
    "Minute",
    "Held",
    "Worker MB",
    "Outbox rows",
    "Retained MB",
    "WAL MB",
    "Sent",
    "p50 ms",
    "p99 ms",
)


class Sample(NamedTuple):
    minute: float
    held: bool
    memory: float
    outbox_rows: int
    retained_wal: float
    wal_folder: float
    sent: int
    p50: float
    p99: float


def soak(run: Run, minutes: float, rate: int) -> dict[str, bool]:
    [worker] = run.start_workers()
    # About one a minute, in four equal quarters.
    quarter = max(1, round(minutes / 4))
    seconds = minutes * 60 / (4 * quarter)
    count = round(minutes * 60 * rate)
    samples: list[Sample] = []
    print("".join(f"{heading:>12}" for heading in HEADINGS), flush=True)

    with ThreadPoolExecutor() as pool, psycopg.connect(run.installation.database_url) as held:
        began, since = time.monotonic(), time.time()
        load = pool.submit(run.enqueue, count, email=SHORT, per_second=rate, batch=rate // 10 or 1)
        for number in range(4 * quarter):
            if number == quarter:
                email = Email.from_document({**SHORT, "to": "kim@mail.example"})
                enqueue(held, key="held", email=email)
            if number == 3 * quarter:
                held.commit()
            sleep_until(began + (number + 1) * seconds)
            now = time.time()
            sample = Sample(
                (number + 1) * seconds / 60,
                quarter <= number < 3 * quarter,
                megabytes([worker.pid]),
                *run.db.execute(QUERIES["storage"]).fetchone(),
                *run.db.execute(QUERIES["sent_since"], [since, now]).fetchone(),
            )
            samples.append(sample)
            since = now
            print("".join(f"{round(value, 1):>12}" for value in sample), flush=True)
        load.result()

    run.wait_until_sent(count + 1, timeout=60)
    settled, last = samples[quarter - 1], samples[-1]
    peak_wal = max(sample.retained_wal for sample in samples)
    return {
        "every mail was sent once, the held one too": run.sent_each_once(count + 1),
        "memory grew under 15% after the first quarter": last.memory < 1.15 * settled.memory,
        "the outbox never held a minute's mail": all(s.outbox_rows < 60 * rate for s in samples),
        "retained WAL stayed under its cap": peak_wal < run.value(QUERIES["wal_cap"]),
        # Postgres moves the slot in steps, some 15 seconds apart.
        "retained WAL halved afterwards, or is under 64 MB": (
            last.retained_wal < max(64, peak_wal / 2)
        ),
        "mail kept 95% of its pace beside the open transaction": all(
            sample.sent >= 0.95 * rate * seconds for sample in samples if sample.held
        ),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=int, default=200, help="mails a second")
    options = parser.parse_args()
    if not (options.minutes > 0 and options.rate > 0):
        parser.error("--minutes and --rate must be above 0")

    retention = {"outbox_hours": OUTBOX_SECONDS / 3600}
    with (
        LocalStack() as stack,
        SandboxProvider(latency=0.05) as provider,
        fresh_run(stack, provider, recovery_seconds=OUT_OF_REACH, retention=retention) as run,
    ):
        verdict = soak(run, options.minutes, options.rate)
        for claim, holds in verdict.items():
            print(f"{'PASSED' if holds else 'FAILED'}: {claim}", flush=True)
    return 0 if all(verdict.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
