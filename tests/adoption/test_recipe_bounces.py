"""The manual's way from a stand-in SES to a bounce in FastAPI, run as it is written."""

import re
import shlex
import sys
import tomllib
from pathlib import Path
from typing import Annotated

import pytest
from fastapi import Depends, FastAPI
from fastapi.testclient import TestClient
from sqlalchemy import NullPool
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from bench.event_endpoint import SECRET, Endpoint
from sendonce.sandbox.installation import Installation
from sendonce.sandbox.stack.health import is_healthy
from sendonce.sandbox.stack.processes import Process, free_port, wait_until
from tests.adoption.recipes import run

DOCS = Path(__file__).parents[2] / "docs"
PORT = free_port()
BOUNCED, OTHER = "Bounced@mail.example", "lee@mail.example"


def examples(page, language):
    text = (DOCS / page).read_text().replace("8025", str(PORT))
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def arguments(command):
    return shlex.split(command.replace("\\\n", ""))[1:]


START, SEND = examples("reference/providers/ses.md", "sh")
_, TABLE = examples("reference/providers/ses.md", "toml")
ROUTE, SUPPRESSING = examples("how-to/bounces.md", "python")
[CONTROL] = examples("development.md", "python")


@pytest.fixture
def stand_in():
    with Process("The stand-in", [sys.executable, *arguments(START)]) as process:
        process.wait_ready(lambda: is_healthy(PORT))
        yield


@pytest.fixture
def shop(database_url, db):
    db.execute("CREATE TABLE public.users (email text, mail_problem text)")
    db.execute("INSERT INTO public.users VALUES (%s), (%s)", [BOUNCED, OTHER])
    engine = create_async_engine(database_url.replace("://", "+asyncpg://"), poolclass=NullPool)

    async def transaction():
        async with AsyncSession(engine) as session, session.begin():
            yield session

    app = FastAPI()
    session = Annotated[AsyncSession, Depends(transaction, scope="function")]
    run(ROUTE, app=app, Session=session, EVENTS_SECRET=SECRET)
    with TestClient(app) as client:
        yield client


def test_a_bounce_marks_its_user(stand_in, shop, plain_settings, db, records, tmp_path, capsys):
    settings = plain_settings | tomllib.loads(TABLE)
    with Endpoint() as endpoint, Installation(settings, tmp_path) as installation:
        installation.start_worker(events__url=endpoint.url, events__secret=SECRET)
        records.enqueue(email={"to": [OTHER]})
        installation.run(*arguments(SEND.partition("\nsendonce show")[0]))
        wait_until(
            lambda: {"bounced", "delivered"} <= {one["delivery"] for one in endpoint.taken()},
            "both reports",
        )
        again = records.enqueue("again", {"to": [BOUNCED]})
        assert records.wait_for(again, "failed")["reason"] == "suppressed"

    for post in 2 * endpoint.posts[::-1]:
        assert shop.post("/mail-events", content=post.body, headers=post.headers).status_code == 204
    assert shop.post("/mail-events", content=endpoint.posts[0].body).status_code == 401
    users = db.execute("SELECT * FROM public.users")
    assert {one["email"]: one["mail_problem"] for one in users} == {BOUNCED: "bounced", OTHER: None}

    run(CONTROL)
    printed_settings, ledger = capsys.readouterr().out.splitlines()
    assert "'kind': 'ses'" in printed_settings
    assert OTHER in ledger


def test_suppressing_and_lifting(db, capsys):
    page = run(SUPPRESSING, connection=db)
    assert capsys.readouterr().out == "manual\n"
    assert page.find_suppressions(db, addresses=["kim@mail.example"], tenant="acme") == {}
