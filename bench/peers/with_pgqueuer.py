"""PgQueuer on asyncpg, aiohttp and uvloop. A job loads its row, posts it and updates it."""

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, PgQueuer, Queries
from shared import DATABASE_URL, IN_FLIGHT, announce_ready, open_session, post

LOAD = "SELECT email::text FROM mails WHERE id = $1"
RECORD = "UPDATE mails SET state = 'sent', provider_id = $2, sent_at = now() WHERE id = $1"


async def install(db: asyncpg.Connection) -> None:
    await Queries(AsyncpgDriver(db)).install()


async def before_commit(db: asyncpg.Connection, ids: list[int]) -> None:
    payloads = [str(mail).encode() for mail in ids]
    await Queries(AsyncpgDriver(db)).enqueue(["send"] * len(ids), payloads, [0] * len(ids))


def after_commit(ids: list[int]) -> None:
    """Its jobs commit with the rows."""


async def _keep_as_it_is(connection: asyncpg.Connection) -> None:
    """asyncpg would reset a connection at each release, for one more round trip."""


async def work() -> None:
    queue = PgQueuer(AsyncpgDriver(await asyncpg.connect(DATABASE_URL)))
    pool = await asyncpg.create_pool(DATABASE_URL, min_size=8, max_size=8, reset=_keep_as_it_is)
    session = open_session()

    @queue.entrypoint("send")
    async def send(job: Job) -> None:
        mail = int(job.payload)
        provider_id = await post(session, mail, await pool.fetchval(LOAD, mail))
        await pool.execute(RECORD, mail, provider_id)

    announce_ready()
    await queue.run(batch_size=100, max_concurrent_tasks=IN_FLIGHT)


if __name__ == "__main__":
    uvloop.run(work())
