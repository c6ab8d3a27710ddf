"""Budgets, fairness and replay with three workers, measured at the stand-in provider."""

import argparse
import bisect
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from psycopg.types.json import Jsonb

from bench.rig import SHORT, Run, fresh_run, percentile
from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.processes import wait_until
from sendonce.store.queries import named_queries

QUERIES = named_queries(__file__, "fairness")
WORKERS = 3


def tenant_rate(run: Run) -> None:
    run.installation.run("tenant", "set", "acme", "--rate", 100)
    run.start_workers(WORKERS)
    run.enqueue(4000)
    _requests_for(run, seconds=33)
    arrivals = [mail.at for mail in run.provider.ledger()]
    # The first second also holds the burst.
    steady = sum(1 <= at - arrivals[0] < 31 for at in arrivals)
    print(f"Tenant at 100/s, burst 20: {steady} in 30 s; busiest second {_busiest(arrivals)}")


def provider_rate(run: Run) -> None:
    run.provider.configure(rate=10)
    run.start_workers(
        WORKERS, providers__main__requests_per_second=10, providers__main__batch_size=1
    )
    run.enqueue(500, tenants=5)
    arrivals = _requests_for(run, seconds=32)
    statuses = [request.status for request in run.provider.requests()]
    sent = sum(mail.at - arrivals[0] < 30 for mail in run.provider.ledger())
    print(
        f"Provider at 10/s: {sent / 30:.2f}/s; {statuses.count(429)} of {len(statuses)} got a 429; "
        f"busiest second {_busiest(arrivals)}"
    )


def burst(run: Run) -> None:
    run.installation.run("tenant", "set", "big", "--rate", 100)
    # In batches, the burst would be gone before the provider's rate is tried as the limit.
    run.start_workers(WORKERS, providers__main__batch_size=1)
    _urgent_during_burst(run, "limited to 100/s")
    run.wait_until_parked()
    wait_until(lambda: run.lag() < 100, "the topic to be read", 300)
    _report_latency(run, "  default mail once it is parked", run.trickle(300, 20, tenant="small"))

    for rate, per_second in ((200, 20), (10, 2)):
        # In this order, or the burst would for a moment have no limit at all.
        run.installation.run("provider", "set", "main", "--rate", rate)
        run.installation.run("tenant", "set", "big", "--rate", "unlimited")
        mails = run.trickle(15 * per_second, per_second, tenant="small")
        _report_latency(run, f"  default mail with the provider at {rate}/s", mails)
    print(f"  still parked: {run.value(QUERIES['parked']):,}")


def unlimited_burst(run: Run) -> None:
    run.start_workers(WORKERS)
    _urgent_during_burst(run, "with no limit")


def claim_cost(run: Run) -> None:
    """Each backlog adds to the last, and some of it is claimed."""
    for count, tenants in ((100_000, 1), (900_000, 1), (50_000, 1000), (50_000, 10_000)):
        with _parking(run):
            run.enqueue(count, tenants=tenants, email=SHORT, batch=5000)
        _time_claims(run, f"{tenants:,} tenants")


def sender_domains(run: Run) -> None:
    for domains in (1000, 10_000):
        with _parking(run):
            run.enqueue(50_000, domains=domains, email=SHORT, batch=5000)
        _time_claims(run, f"{domains:,} sender domains")


def tenants_elsewhere(run: Run) -> None:
    """They are ahead in line, and wait for a provider that this worker lacks."""
    with _parking(run):
        run.enqueue(1000, tenant="elsewhere", tenants=1000, email=SHORT)
        run.enqueue(20_000, email=SHORT, batch=5000)
    run.db.execute(QUERIES["route_elsewhere"])
    _time_claims(run, "behind 1,000 tenants of another provider")


def replay(run: Run) -> None:
    count, rate = 12_000, 500
    run.provider.inject("invalid", times=None)
    run.start_workers(WORKERS)
    run.enqueue(count)
    wait_until(lambda: run.value(QUERIES["quarantined"]) == count, "the dead letters", 300)
    run.provider.clear_faults()
    run.installation.run("tenant", "set", "acme", "--rate", rate)

    command = ("dlq", "replay", "--tenant", "acme", "--note", "fixed", "--actor")
    began = time.monotonic()
    with ThreadPoolExecutor() as operators:
        tallies = list(operators.map(lambda who: run.installation.report(*command, who), "ab"))
    seconds = time.monotonic() - began
    run.wait_until_sent(count)
    ledger = run.provider.ledger()
    print(
        f"Replay by two operators: {[tally['done'] for tally in tallies]} in {seconds:.1f} s; "
        f"{len(ledger):,} accepted, {len({mail.notification_id for mail in ledger}):,} distinct; "
        f"most replays of one mail {run.value(QUERIES['most_replays_of_one_mail'])}; "
        f"busiest second {_busiest([mail.at for mail in ledger])} at {rate}/s, burst {rate // 5}"
    )


@contextmanager
def _parking(run: Run) -> Iterator[None]:
    """Mail that is enqueued inside ends up in its queues."""
    run.installation.run("pause", "--provider", "main")
    [parker] = run.start_workers()
    yield
    run.wait_until_parked()
    parker.stop()
    run.installation.run("resume", "--provider", "main")


def _time_claims(run: Run, label: str) -> None:
    """The median claim of 100, timed over the wire."""
    main = {"name": "main", "fingerprint": "-", "rate": 1e6, "key_window": "1 s", "batch_size": 1}
    providers = [main | {"is_default": True}, main | {"name": "standby", "is_default": False}]
    waiting, medians = run.value(QUERIES["parked"]), []
    for offered in (providers[:1], providers):
        standing = run.value(QUERIES["standing"])
        timing = {"lease_seconds": 86_400, "recovery_seconds": 0, "starts_at_once": True}
        worker = Jsonb(standing | timing | {"providers": offered})
        seconds = []
        for _ in range(50):
            began = time.perf_counter()
            [(_, leases, _)] = run.db.execute(QUERIES["claim"], {"worker": worker})
            seconds.append(time.perf_counter() - began)
            assert len(leases) == 100
        medians.append(1000 * statistics.median(seconds))
    print(
        f"Claim of 100 with {waiting:,} waiting, {label}: {medians[0]:.1f} ms; "
        f"{medians[1]:.1f} ms with an idle second provider"
    )


def _urgent_during_burst(run: Run, label: str) -> None:
    with ThreadPoolExecutor() as threads:
        began = time.monotonic()
        # Two connections, since one cannot keep the pace while the cores are busy.
        halves = [
            threads.submit(run.enqueue, 50_000, tenant="big", email=SHORT, per_second=2500)
            for _ in range(2)
        ]
        urgent: dict[str, float] = {}
        while not all(half.done() for half in halves):
            urgent |= run.trickle(20, 20, tenant="small", policy="urgent")
        pace = 100_000 / (time.monotonic() - began)
        for half in halves:
            half.result()
    _report_latency(run, f"Urgent mail during a burst at {pace:,.0f}/s, {label}", urgent)


def _report_latency(run: Run, label: str, committing_at: dict[str, float]) -> None:
    latencies = run.latencies(committing_at)
    p50, p99 = (1000 * percentile(latencies, share) for share in (0.5, 0.99))
    print(f"{label}: p50 {p50:.0f} ms, p99 {p99:.0f} ms, of {len(latencies)}")


def _requests_for(run: Run, seconds: float) -> list[float]:
    wait_until(run.provider.accepted_count, "the first mail")
    time.sleep(seconds)
    return [request.at for request in run.provider.requests()]


def _busiest(arrivals: list[float]) -> int:
    """The most in any sliding second."""
    arrivals = sorted(arrivals)
    return max(bisect.bisect_left(arrivals, at + 1) - index for index, at in enumerate(arrivals))


THROUGH_KAFKA = (tenant_rate, provider_rate, burst, unlimited_burst, replay)
SCENARIOS: dict[str, Callable[[Run], None]] = {
    scenario.__name__: scenario
    for scenario in (*THROUGH_KAFKA, claim_cost, sender_domains, tenants_elsewhere)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    chosen = parser.parse_args().only
    with LocalStack() as stack, SandboxProvider(latency=0.05) as provider:
        for name in chosen:
            with fresh_run(stack, provider, kafka=SCENARIOS[name] in THROUGH_KAFKA) as run:
                SCENARIOS[name](run)


if __name__ == "__main__":
    main()
