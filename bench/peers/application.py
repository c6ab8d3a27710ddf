"""The application's side of a peer: it saves a mail as a row, and queues a job for it.

Run by `bench.contenders` in the peers' environment, as: application.py PEER ACTION [NUMBERS].
It prints its answer as JSON.
"""

import asyncio
import importlib
import json
import os
import statistics
import sys
import time

import asyncpg
from shared import DATABASE_URL, sql

peer = importlib.import_module(sys.argv[1])
EMAIL = os.environ["BENCH_EMAIL"]
INSERT = sql("insert")
BATCH = 1000


async def enqueue(db: asyncpg.Connection, count: int) -> tuple[list[int], float]:
    """Returns the IDs, and the time just before the commit."""
    async with db.transaction():
        ids = [row["id"] for row in await db.fetch(INSERT, EMAIL, count)]
        await peer.before_commit(db, ids)
        committing_at = time.time()
    peer.after_commit(ids)
    return ids, committing_at


async def install(db: asyncpg.Connection) -> None:
    await db.execute(sql("schema"))
    await peer.install(db)


async def fill(db: asyncpg.Connection, count: int) -> float:
    began = time.time()
    for first in range(0, count, BATCH):
        await enqueue(db, min(BATCH, count - first))
    return began


async def trickle(db: asyncpg.Connection, count: int, per_second: int) -> dict[int, float]:
    began, commits = time.monotonic(), {}
    for number in range(count):
        await asyncio.sleep(began + number / per_second - time.monotonic())
        [mail], committing_at = await enqueue(db, 1)
        commits[mail] = committing_at
    return commits


async def overhead(db: asyncpg.Connection, count: int) -> float:
    """Seconds that one mail adds to a transaction that inserts an order."""
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for number in range(2 * count):
        with_mail, began = bool(number % 2), time.perf_counter()
        async with db.transaction():
            await db.execute("INSERT INTO orders DEFAULT VALUES")
            if with_mail:
                ids = [await db.fetchval(INSERT, EMAIL, 1)]
                await peer.before_commit(db, ids)
        if with_mail:
            peer.after_commit(ids)
        seconds[with_mail].append(time.perf_counter() - began)
    return statistics.median(seconds[True]) - statistics.median(seconds[False])


async def main() -> None:
    action = {one.__name__: one for one in (install, fill, trickle, overhead)}[sys.argv[2]]
    db = await asyncpg.connect(DATABASE_URL)
    print(json.dumps(await action(db, *map(int, sys.argv[3:]))))
    await db.close()


asyncio.run(main())
