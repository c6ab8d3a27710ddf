"""Each way in ends in a sent mail, by the manual's own commands and code."""

import shlex
import sysconfig
from pathlib import Path

from sqlalchemy import NullPool, create_engine
from sqlalchemy.orm import Session

from sendonce.store.connection import connect
from tests.adoption.guides import Terminal, copy_of, filled_in
from tests.adoption.recipes import ROOT, blocks, read_page, run
from tests.records import Records

DJANGO_PROJECT = """
python3 -m venv .venv
. .venv/bin/activate
pip install ./outbox django 'psycopg[binary]'
django-admin startproject mysite .
"""
DJANGO_SETTINGS = """
import django

DATABASES["default"] = {database}
if django.VERSION < (6, 1):
    {old_setting}
else:
    {new_setting}
DEFAULT_FROM_EMAIL = "accounts@shop.example"
"""
PAY_TWICE = """
from types import SimpleNamespace
for _ in range(2):
    pay(SimpleNamespace(id=42, customer="kim@mail.example", save=lambda: None))
"""


def sent(provider):
    return sorted((mail.to, mail.subject) for mail in provider.ledger())


def test_the_tutorial(empty_store, provider, tmp_path):
    url, namespace = empty_store.database_url.get_secret_value(), empty_store.namespace
    own_values = {
        "shop:secret@localhost/shop": url.partition("://")[2],
        'namespace = "shop"': f'namespace = "{namespace}"',
        "namespace shop": f"namespace {namespace}",
        '"re_..."': f'"{provider.api_key}"\nbase_url = "{provider.url}"',
    }
    page = filled_in(read_page("docs/tutorial.md"), own_values)
    before, after = page.split("```sh\nsendonce worker\n```")
    # pip finds the dependencies there, and so installs only sendonce.
    terminal = Terminal(copy_of(ROOT, tmp_path / "clone"), PYTHONPATH=sysconfig.get_path("purelib"))

    terminal.follow(before)
    worker = terminal.start("sendonce worker")
    try:
        with connect(empty_store.database_url) as db:
            Records(db).wait_for_states(accepted=1)
        terminal.follow(after)
    finally:
        worker.kill()

    assert sent(provider) == [(["kim@mail.example"], "Your receipt")]


def test_the_readmes_call(sendonce, sendonce_database_url):
    url = sendonce_database_url.replace("://", "+psycopg://")
    with Session(create_engine(url, poolclass=NullPool)) as session, session.begin():
        run(*2 * blocks("README.md"), session=session)
    assert [mail.subject for mail in sendonce.deliver()] == ["Paid"]


def test_django_and_its_password_reset_through_the_stream(
    pipeline, db, records, provider, tmp_path
):
    pipeline.start_worker()
    old_setting, new_setting, pay, _ = blocks("docs/how-to/django.md")
    assert old_setting.strip() in read_page("README.md")
    database = {key.upper(): getattr(db.info, key) for key in ("user", "password", "host", "port")}
    database |= {"ENGINE": "django.db.backends.postgresql", "NAME": db.info.dbname}
    settings = DJANGO_SETTINGS.format(
        database=database | {"ATOMIC_REQUESTS": True},
        old_setting=old_setting,
        new_setting=new_setting,
    )
    terminal = Terminal(copy_of(ROOT / "outbox", tmp_path / "project" / "outbox").parent)

    terminal.run(DJANGO_PROJECT)
    terminal.append("mysite/settings.py", settings)
    terminal.append("pay.py", pay + PAY_TWICE)
    terminal.run(f"cp {shlex.quote(str(Path(__file__).with_name('password_reset.py')))} .")
    terminal.run("python manage.py migrate")
    terminal.run("python manage.py shell -c 'import pay, password_reset; password_reset.main()'")

    records.wait_for_states(accepted=2)
    assert sent(provider) == [
        (["ana@mail.example"], "Password reset on testserver"),
        (["kim@mail.example"], "Your receipt"),
    ]
    for mail in provider.ledger(bodies=True):
        [attempt] = records.details(mail.notification_id, "attempt.started")
        assert attempt["via"] == "stream"
        assert ("http://testserver/reset/" in mail.body["text"]) == (mail.subject != "Your receipt")


def test_sql_and_http(installation, db, records, provider, tmp_path):
    installation.start_worker()
    enqueue, status = blocks("docs/reference/enqueue.md", "sql")
    assert [db.execute(enqueue).fetchone()["created"] for _ in range(2)] == [True, False]
    submit = read_page("docs/reference/http.md", "Submit")
    terminal = Terminal(tmp_path, SENDONCE_CONFIG=str(installation.config_path))
    terminal.follow(filled_in(submit, {"http://127.0.0.1:8000": installation.start_server().url}))

    records.wait_for_states(accepted=2)
    assert [subject for _, subject in sent(provider)] == ["On its way", "Your receipt"]
    assert db.execute(status).fetchone()["state"] == "accepted"
