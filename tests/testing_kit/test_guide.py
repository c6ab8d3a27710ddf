"""The code in docs/how-to/testing.md, run as an application would run it."""

import os
import subprocess
import sys
from importlib.metadata import distribution

from psycopg.conninfo import conninfo_to_dict

from tests.adoption.recipes import blocks

CONFTEST, EXAMPLE, DJANGO_CONFTEST = blocks("docs/how-to/testing.md")

DJANGO_TESTS = """
import pytest
from django.db import connection
from sendonce.outbox import Email, enqueue

EMAIL = Email(sender="a@shop.example", to="kim@mail.example", subject="Hello", text="Hi")

def test_never_committed(sendonce):
    assert enqueue(connection, key="a", email=EMAIL).created
    sendonce.assert_enqueued(key="a")
    with pytest.raises(RuntimeError, match="transaction=True"):
        sendonce.deliver()

@pytest.mark.django_db(transaction=True)
def test_committed(sendonce):
    assert enqueue(connection, key="a", email=EMAIL).created
    assert sendonce.deliver()[0].subject == "Hello"
"""


def run_pytest(folder, files, *options, **variables):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    command = [sys.executable, "-m", "pytest", "-q", *options]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=90
    )
    return done.stdout + done.stderr


def test_the_example_passes(tmp_path, sendonce_database_url):
    files = {"conftest": CONFTEST, "test_receipts": EXAMPLE}
    output = run_pytest(tmp_path, files, TEST_DATABASE_URL=sendonce_database_url)
    assert "1 passed in" in output, output


def test_the_django_example_passes(tmp_path, postgres):
    server = conninfo_to_dict(postgres.url)
    database = {key.upper(): server.get(key, "") for key in ("user", "password", "host", "port")}
    database |= {"ENGINE": "django.db.backends.postgresql", "NAME": "kit_django"}
    files = {
        "conftest": DJANGO_CONFTEST,
        "settings": f"DATABASES = {{'default': {database}}}",
        "test_mail": DJANGO_TESTS,
    }
    output = run_pytest(tmp_path, files, "--ds=settings")
    assert "2 passed in" in output, output


def test_pytest_does_not_load_the_kit_by_itself():
    assert not distribution("sendonce").entry_points.select(group="pytest11")
