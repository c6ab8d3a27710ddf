"""What the peers have in common."""

import gc
import os
from pathlib import Path

import aiohttp
import orjson

DATABASE_URL = os.environ["BENCH_DATABASE_URL"]
PROVIDER_URL = os.environ["BENCH_PROVIDER_URL"] + "/emails"
IN_FLIGHT = 512


def sql(name: str) -> str:
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def headers(mail: int) -> dict[str, str]:
    return {
        "Authorization": "Bearer re_bench",
        "Content-Type": "application/json",
        "Idempotency-Key": str(mail),
    }


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
    )


async def post(session: aiohttp.ClientSession, mail: int, email: str) -> str:
    async with session.post(PROVIDER_URL, data=email.encode(), headers=headers(mail)) as reply:
        return orjson.loads(await reply.read())["id"]


def announce_ready() -> None:
    """With the same settings of the collector as sendonce's worker has."""
    gc.freeze()
    gc.set_threshold(50_000)
    print("ready", flush=True)
