"""What `enqueue` adds to a transaction, and how fast `enqueue_many` is, in small and in large."""

import argparse
import statistics
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy
from sqlalchemy.orm import Session

from bench.cheap_provider import CheapProvider
from bench.rig import LARGE, RECEIPT, SHORT, Run, fresh_run
from sendonce.outbox import Email, Notification, enqueue, enqueue_many
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.processes import wait_until

TO = {"to": "kim@mail.example"}
FIFTY = {"to": [f"customer{number}@mail.example" for number in range(50)]}
EMAILS = {
    "100 bytes": SHORT | TO,
    "2 kB": RECEIPT | TO,
    "50 recipients": RECEIPT | FIFTY,
    "100 kB": LARGE | TO,
    "1 MB": LARGE | TO | {"html": LARGE["html"] * 10},
}
USUAL_CALL = {"100 bytes": 1000, "2 kB": 1000, "50 recipients": 80, "100 kB": 80, "1 MB": 8}
ORDER = "INSERT INTO orders DEFAULT VALUES"


def added_ms(
    connection: Any,
    begin: Callable[[], AbstractContextManager[Any]],
    order: Any,
    document: dict[str, Any],
    count: int = 300,
) -> float:
    """The median transaction with a mail, less the median without. Making the Email counts."""
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for number in range(2 * count):
        with_mail, began = bool(number % 2), time.perf_counter()
        with begin():
            connection.execute(order)
            if with_mail:
                enqueue(connection, key=uuid.uuid4().hex, email=Email.from_document(document))
        seconds[with_mail].append(time.perf_counter() - began)
    return 1000 * (statistics.median(seconds[True]) - statistics.median(seconds[False]))


def many_per_second(run: Run, document: dict[str, Any], count: int) -> float:
    """The call and its commit, with the models made beforehand. The median of five."""
    rates, email = [], Email.from_document(document)
    for _ in range(5):
        batch = [Notification(key=uuid.uuid4().hex, email=email) for _ in range(count)]
        began = time.perf_counter()
        enqueue_many(run.db, batch)
        rates.append(count / (time.perf_counter() - began))
    return statistics.median(rates)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with LocalStack() as stack, CheapProvider() as provider, fresh_run(stack, provider) as run:
        run.create_orders()
        # A new Connect takes both cores while its JVM compiles.
        run.enqueue(30_000, email=SHORT)
        wait_until(lambda: run.lag() >= 30_000, "Connect to warm up", 120)
        url = run.installation.database_url.replace("postgresql:", "postgresql+psycopg:")
        print("| Email | psycopg, ms | SQLAlchemy, ms | many, a second | ten times as many |")
        with Session(sqlalchemy.create_engine(url)) as session:
            for name, document in EMAILS.items():
                plain = added_ms(run.db, run.db.transaction, ORDER, document)
                mapped = added_ms(session, session.begin, sqlalchemy.text(ORDER), document)
                usual = USUAL_CALL[name]
                rates = [f"{many_per_second(run, document, n):,.0f}" for n in (usual, 10 * usual)]
                print(f"| {name} | {plain:.2f} | {mapped:.2f} | {' | '.join(rates)} |")


if __name__ == "__main__":
    main()
