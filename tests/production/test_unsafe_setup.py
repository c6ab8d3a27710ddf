"""`setup` makes no slot that could fill the disk, and gives Connect no login unasked."""

import json
import subprocess

import pytest

from sendonce.connectors.connect_api import ConnectApi
from sendonce.connectors.settings import ConnectorSettings
from sendonce.connectors.slot import slot_status
from sendonce.sandbox.stack.postgres import Postgres
from sendonce.sandbox.stack.processes import wait_until
from sendonce.sandbox.stack.programs import find_postgres
from sendonce.store.connection import connect
from tests.production.checking import diagnose, failed

FIX = "ALTER SYSTEM SET max_slot_wal_keep_size"


@pytest.fixture(scope="module")
def postgres():
    """Its cap is not on the command line, where ALTER SYSTEM could not change it."""
    with Postgres({"max_slot_wal_keep_size": None}) as server:
        yield server


def set_cap(db, size):
    db.execute(f"{FIX} = '{size}'")
    db.execute("SELECT pg_reload_conf()")
    show = "SELECT current_setting('max_slot_wal_keep_size') AS size"
    wait_until(lambda: db.execute(show).fetchone() == {"size": size}, "the new cap")


@pytest.fixture
def store(store):
    with connect(store.database_url) as db:
        set_cap(db, "1GB")
    return store


def run_printed_sql(installation):
    script = installation.run("setup", "--print", "sql").stdout
    psql = [find_postgres() / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", installation.database_url]
    return subprocess.run(psql, input=script, text=True, capture_output=True)


def test_without_a_cap_a_slot_is_kept_but_none_is_made(pipeline, db, store):
    set_cap(db, "-1")
    assert FIX in pipeline.run("setup").stdout
    printed = run_printed_sql(pipeline)
    assert (printed.returncode, FIX in printed.stderr) == (0, True)
    assert slot_status(db, store.names).active
    found = diagnose(pipeline)
    assert failed(found) == {"wal_cap"}
    assert FIX in found["wal_cap"]

    for options in (["--after-restore"], []):
        refusal = pipeline.run("setup", *options, check=False)
        assert (refusal.returncode, FIX in refusal.stderr) == (1, True)
        assert not slot_status(db, store.names).exists
    db.execute(f"DROP PUBLICATION {store.names.publication}")
    printed = run_printed_sql(pipeline)
    assert (printed.returncode, FIX in printed.stderr) == (3, True)
    assert db.execute("SELECT FROM pg_publication").rowcount == 0

    set_cap(db, "1GB")
    assert FIX not in pipeline.run("setup").stdout
    assert slot_status(db, store.names).active


def test_connect_gets_only_a_login_that_was_named(pipeline, db, store, kafka_connect):
    def login_in_connect():
        with ConnectApi(ConnectorSettings(connect_url=kafka_connect.url), store.names) as api:
            return (api.config() or {}).get("database.user")

    del pipeline.settings["kafka"]["connector_database_url"]
    pipeline.write_config(pipeline.config_path)
    named = login_in_connect()

    refusal = pipeline.run("setup", check=False)
    assert refusal.returncode == 1
    assert "connector_database_url" in refusal.stderr
    assert login_in_connect() == named != db.info.user
    printed = json.loads(pipeline.run("setup", "--print", "connector").stdout)["config"]
    assert (printed["database.user"], printed["database.password"]) == ("<login>", "<password>")

    pipeline.run("setup", kafka__connector_database_url=pipeline.database_url)
    assert "can read mail" in diagnose(pipeline)["grants"]

    pipeline.run("teardown")
    assert login_in_connect() is None
    assert not slot_status(db, store.names).exists
