"""How many webhook events a second one server process commits."""

import argparse
import statistics
import time

from bench.rig import Run, fresh_run
from sendonce.sandbox.installation import provider_settings
from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.provider.options import DEFAULT_WEBHOOK_SECRET
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.processes import wait_until

DELIVERED = "SELECT count(*) FROM sendonce.status WHERE delivery = 'delivered'"


def measure(run: Run, mails: int) -> float:
    """`sent` and `delivered` for each mail, shuffled, over the stand-in's 64 connections."""
    provider = run.provider
    server = run.installation.start_server()
    provider.configure(webhook_url=f"{server.url}/webhooks/main", hold_webhooks=True)
    run.enqueue(mails)
    [worker] = run.start_workers()
    run.wait_until_sent(mails)
    worker.stop()
    events = provider.webhook_counts()["held"]

    began = time.monotonic()
    provider.release_webhooks(shuffle_seed=1)
    wait_until(lambda: provider.webhook_counts()["pending"] == 0, "every event", 300)
    rate = events / (time.monotonic() - began)
    assert run.value("SELECT count(*) FROM sendonce.webhook_ids") == events
    assert run.value(DELIVERED) == mails
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mails", type=int, default=3000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    rates = []
    with LocalStack(kafka=False) as stack, SandboxProvider() as provider:
        providers = {"main": provider_settings(provider, webhook_secret=DEFAULT_WEBHOOK_SECRET)}
        for _ in range(options.runs):
            with fresh_run(stack, provider, kafka=False, providers=providers) as run:
                rates.append(measure(run, options.mails))
    print(f"Webhook events: {statistics.median(rates):,.0f}/s", [round(rate) for rate in rates])


if __name__ == "__main__":
    main()
