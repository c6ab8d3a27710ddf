"""How fast one worker drains the topic, and how long one mail takes at low volume."""

import argparse
import statistics

from bench.rig import OUT_OF_REACH, QUERIES, Run, fresh_run, percentile
from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.processes import wait_until


def drain(run: Run, count: int) -> float:
    """Mails a second, from the first request to the last stored result."""
    run.enqueue(count)
    wait_until(lambda: run.lag() >= count, "the records to reach the topic", 120)
    run.start_workers()
    run.wait_until_sent(count)
    ledger = run.provider.ledger()
    assert len(ledger) == len({mail.notification_id for mail in ledger}) == count
    assert run.value(QUERIES["attempts_by_path"]) == {"stream": count}
    return count / (run.value(QUERIES["last_closed"]) - ledger[0].at)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mails", type=int, default=20_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    rates, latencies = [], []
    with LocalStack() as stack, SandboxProvider(latency=0.05) as provider:
        for _ in range(options.runs):
            with fresh_run(stack, provider, recovery_seconds=OUT_OF_REACH) as run:
                rates.append(drain(run, options.mails))
                latencies.append(run.latencies(run.trickle(500, per_second=50)))

    print(f"Draining the topic: {statistics.median(rates):,.0f} mails/s", [round(r) for r in rates])
    for name, share in (("p50", 0.5), ("p99", 0.99)):
        runs = [round(1000 * percentile(run, share)) for run in latencies]
        print(f"Commit to provider at 50/s, {name}: {statistics.median(runs)} ms", runs)


if __name__ == "__main__":
    main()
