"""The ceiling: batches on asyncpg and aiohttp, with no retries, leases, limits or evidence."""

import asyncio

import asyncpg
import uvloop
from shared import DATABASE_URL, IN_FLIGHT, announce_ready, open_session, post, sql

BATCH = 100


async def install(db: asyncpg.Connection) -> None:
    await db.execute(sql("loop_schema"))


async def before_commit(db: asyncpg.Connection, ids: list[int]) -> None:
    await db.execute("NOTIFY mail")


def after_commit(ids: list[int]) -> None:
    """The rows are the queue."""


async def record(results: asyncio.Queue[tuple[int, str]]) -> None:
    db, statement = await asyncpg.connect(DATABASE_URL), sql("loop_record")
    while True:
        batch = [await results.get()]
        batch += [results.get_nowait() for _ in range(results.qsize())]
        await db.execute(statement, *zip(*batch, strict=True))


async def work() -> None:
    db, claim = await asyncpg.connect(DATABASE_URL), sql("loop_claim")
    session, notified = open_session(), asyncio.Event()
    slots = asyncio.Semaphore(IN_FLIGHT)
    results = asyncio.Queue[tuple[int, str]]()
    await db.add_listener("mail", lambda *_: notified.set())

    async def send(mail: int, email: str) -> None:
        results.put_nowait((mail, await post(session, mail, email)))
        slots.release()

    announce_ready()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(record(results))
        while True:
            notified.clear()
            rows = await db.fetch(claim, BATCH)
            for row in rows:
                await slots.acquire()
                tasks.create_task(send(*row))
            if len(rows) < BATCH:
                await notified.wait()


if __name__ == "__main__":
    uvloop.run(work())
