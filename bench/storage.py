"""What one mail of 2 kB leaves on disk, indexes included, and how much WAL it writes."""

from bench.cheap_provider import CheapProvider
from bench.rig import QUERIES, fresh_run
from sendonce.sandbox.stack.local import LocalStack

MAILS = 30_000
TABLES = ("contents", "notifications", "evidence", "recipients", "identities", "outbox")


def main() -> None:
    with LocalStack() as stack, CheapProvider() as provider, fresh_run(stack, provider) as run:
        run.start_workers()
        wal_before = run.value(QUERIES["wal_position"])
        run.enqueue(MAILS, per_second=2000)
        run.wait_until_sent(MAILS)
        print(f"WAL: {(run.value(QUERIES['wal_position']) - wal_before) / MAILS:,.0f} bytes a mail")
        sizes = run.value(QUERIES["table_sizes"])
    for table in TABLES:
        print(f"{table}: {sizes[table] / MAILS:,.0f} bytes a mail")


if __name__ == "__main__":
    main()
