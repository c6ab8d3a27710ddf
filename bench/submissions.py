"""How many submissions a second one server process commits."""

import argparse
import asyncio
import json
import statistics
import time

import aiohttp
import uvloop

from bench.rig import RECEIPT, Run, fresh_run, percentile
from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.stack.local import LocalStack
from sendonce.store.connection import connect
from sendonce.store.schema import set_streaming


async def submit_all(url: str, token: str, count: int, clients: int) -> list[float]:
    """Seconds for each answer. Every client waits for one answer before its next request."""
    numbers, waits = iter(range(count)), []

    async def client(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            body = json.dumps({"email": {**RECEIPT, "to": f"kim{number}@mail.example"}})
            headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": f"key-{number}"}
            began = time.monotonic()
            async with session.post(url, data=body, headers=headers) as answer:
                assert (await answer.json())["created"]
            waits.append(time.monotonic() - began)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=clients)) as session:
        await asyncio.gather(*(client(session) for _ in range(clients)))
    return waits


def measure(run: Run, count: int, clients: int) -> tuple[float, list[float]]:
    """With outbox rows written and a submission budget in force, which is never spent."""
    with connect(run.store.database_url) as connection:
        set_streaming(connection, True)
    run.installation.run("tenant", "set", "acme", "--submission-rate", 1_000_000)
    grants = ("--tenant", "acme", "--any-sender-domain")
    token = run.installation.run("token", "create", "bench", *grants).stdout.strip()
    url = f"{run.installation.start_server().url}/v1/notifications"

    began = time.monotonic()
    waits = uvloop.run(submit_all(url, token, count, clients))
    rate = count / (time.monotonic() - began)
    assert run.value("SELECT count(*) FROM sendonce.outbox") == count
    return rate, waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mails", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    rates, waits = [], []
    with LocalStack(kafka=False) as stack, SandboxProvider() as provider:
        for _ in range(options.runs):
            with fresh_run(stack, provider, kafka=False) as run:
                rate, run_waits = measure(run, options.mails, options.clients)
            rates.append(rate)
            waits += run_waits

    print(f"Submissions: {statistics.median(rates):,.0f}/s", [round(rate) for rate in rates])
    for name, share in (("p50", 0.5), ("p99", 0.99)):
        print(
            f"Answer, {options.clients} clients, {name}: {1000 * percentile(waits, share):.0f} ms"
        )


if __name__ == "__main__":
    main()
