"""What one mail of 2 kB leaves on disk, indexes included, and how much WAL it writes."""

import argparse

from bench.cheap_provider import CheapProvider
from bench.rig import QUERIES, fresh_run
from sendonce.sandbox.stack.local import LocalStack

TABLES = ("contents", "notifications", "evidence", "recipients", "identities", "outbox")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mails", type=int, default=30_000)
    mails = parser.parse_args().mails

    with LocalStack() as stack, CheapProvider() as provider, fresh_run(stack, provider) as run:
        run.start_workers()
        wal_before = run.value(QUERIES["wal_position"])
        run.enqueue(mails, per_second=2000)
        run.wait_until_sent(mails)
        wal = run.value(QUERIES["wal_position"]) - wal_before
        sizes = run.value(QUERIES["table_sizes"])
    print(f"WAL: {wal / mails:,.0f} bytes a mail")
    for table in TABLES:
        print(f"{table}: {sizes[table] / mails:,.0f} bytes a mail")


if __name__ == "__main__":
    main()
