"""An application on the released client: it enqueues and cancels until told to stop.

Run with URL RATE SECONDS STOP_FILE. It prints one JSON report.
"""

import json
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import psycopg

from sendonce.outbox import Email, cancel, enqueue

LEVELS = (psycopg.IsolationLevel.READ_COMMITTED, psycopg.IsolationLevel.SERIALIZABLE)
EMAIL = Email(sender="orders@shop.example", to="kim@mail.example", subject="Hello", text="Hello.")
BY_SQL = "SELECT id FROM sendonce.enqueue(%s, %s)"


def work(number: int) -> tuple[list[str], list[str], float]:
    url, rate, seconds, stop_file = sys.argv[1:]
    ids, failures, longest, began = [], [], 0.0, time.monotonic()
    with psycopg.connect(url) as connection:
        connection.isolation_level = LEVELS[number % 2]
        while not Path(stop_file).exists() and time.monotonic() < began + float(seconds):
            key, asked_at = uuid.uuid4().hex, time.monotonic()
            try:
                if len(ids) % 10 == 0:
                    cancel(connection, key=f"never:{key}")
                if number < 2:
                    mail = enqueue(connection, key=key, email=EMAIL).id
                else:
                    [mail] = connection.execute(BY_SQL, [key, EMAIL.model_dump_json()]).fetchone()
                connection.commit()
                ids.append(str(mail))
            except psycopg.Error as error:
                failures.append(str(error))
                connection.rollback()
            longest = max(longest, time.monotonic() - asked_at)
            time.sleep(4 / float(rate))
    return ids, failures, longest


with ThreadPoolExecutor(4) as pool:
    ids, failures, waits = zip(*pool.map(work, range(4)), strict=True)
report = {"ids": [*chain(*ids)], "failures": [*chain(*failures)], "longest_wait": max(waits)}
print(json.dumps(report))
