"""An application on the first release's client.

Run it with a URL, a file that tells it to stop, and the statement that notes an order.
"""

import itertools
import sys
import time
from pathlib import Path

import psycopg

from sendonce.outbox import Email, enqueue

url, stop_file, add_order = sys.argv[1:]
with psycopg.connect(url) as connection:
    for number in itertools.count():
        if Path(stop_file).exists():
            break
        tenant = "relay-b" if number % 4 == 1 else "old-shop"
        person = "unlucky" if number % 20 == 0 else f"customer{number}"
        email = Email(
            sender="orders@old.example", to=f"{person}@old.example", subject="Hello", text="Hello."
        )
        mail = enqueue(connection, key=f"old:{number}", tenant=tenant, email=email).id
        connection.execute(add_order, [mail])
        connection.commit()
        time.sleep(0.03)
