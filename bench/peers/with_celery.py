"""Celery on Redis and urllib3, with late acks. A task loads its row, posts it and updates it."""

import os
from functools import cache

import asyncpg
import orjson
import urllib3
from celery import Celery, signals
from psycopg_pool import ConnectionPool
from shared import DATABASE_URL, PROVIDER_URL, announce_ready, headers

THREADS = 32
LOAD = "SELECT email::text FROM mails WHERE id = %s"
RECORD = "UPDATE mails SET state = 'sent', provider_id = %s, sent_at = now() WHERE id = %s"

app = Celery(broker=os.environ["BENCH_REDIS_URL"])
app.conf.update(task_acks_late=True, task_ignore_result=True, worker_prefetch_multiplier=0)
http = urllib3.PoolManager(maxsize=THREADS, retries=False)


@cache
def pool() -> ConnectionPool:
    return ConnectionPool(DATABASE_URL, min_size=8, kwargs={"autocommit": True}, open=True)


@app.task(name="send")
def send(mail: int) -> None:
    with pool().connection() as db:
        [email] = db.execute(LOAD, [mail]).fetchone()
    reply = http.request("POST", PROVIDER_URL, body=email.encode(), headers=headers(mail))
    with pool().connection() as db:
        db.execute(RECORD, [orjson.loads(reply.data)["id"], mail])


async def install(db: asyncpg.Connection) -> None:
    """It keeps nothing in Postgres."""


async def before_commit(db: asyncpg.Connection, ids: list[int]) -> None:
    """Redis is outside the transaction, so tasks go afterwards."""


def after_commit(ids: list[int]) -> None:
    with app.producer_or_acquire() as producer:
        for mail in ids:
            send.apply_async([mail], producer=producer)


if __name__ == "__main__":
    pool().wait()
    signals.worker_ready.connect(lambda **_: announce_ready(), weak=False)
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=error"]
    name = f"--hostname=bench{os.getpid()}"
    app.worker_main(["worker", "--pool=threads", f"--concurrency={THREADS}", name, *quiet])
