"""Every way to the schema ends at the same one."""

import hashlib
import subprocess

import pytest
from pydantic import SecretStr

from sendonce.sandbox.stack.programs import find_postgres
from sendonce.store import schema
from sendonce.store.connection import connect
from sendonce.store.script import migration

RELEASED_MIGRATIONS = {"0001": "95e450296cc58838"}


def described(url, *options):
    """The lines of a dump of the schema, with no data."""
    command = [find_postgres() / "pg_dump", "--schema-only", "--schema=sendonce", *options, url]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [line for line in text.splitlines() if line and not line.startswith(("--", "\\"))]


def by_psql(script, url):
    command = [find_postgres() / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", url]
    subprocess.run(command, input=script.encode(), check=True)


@pytest.fixture
def other_url(postgres, store):
    return postgres.create_database(f"{store.namespace}_other")


@pytest.fixture
def fresh(store, other_url):
    schema.install(store.model_copy(update={"database_url": SecretStr(other_url)}))
    return described(other_url)


@pytest.mark.parametrize(("version", "digest"), RELEASED_MIGRATIONS.items())
def test_a_released_migration_is_never_edited(version, digest):
    assert hashlib.sha256(migration(version).encode()).hexdigest()[:16] == digest


def test_the_first_migration_is_what_its_release_installs(old, database_url, other_url):
    with connect(SecretStr(other_url)) as other:
        other.execute(migration("0001").encode())
    assert described(other_url, "--no-privileges") == described(database_url, "--no-privileges")


def test_an_upgrade_gives_the_schema_of_a_fresh_install(old, store, database_url, fresh):
    schema.install(store)
    assert described(database_url) == fresh


@pytest.mark.parametrize("part", ["sql", "schema"])
def test_so_does_a_printed_script(old, installation, database_url, fresh, part):
    script = installation.run("setup", "--print", part).stdout
    for _ in ("upgrading", "repeating"):
        by_psql(script, database_url)
        assert described(database_url) == fresh
    installation.run("status")


def test_and_a_script_with_no_namespace_followed_by_setup(installation, database_url, fresh):
    by_psql(installation.run("setup", "--print", "schema").stdout, database_url)
    assert "no namespace yet" in installation.run("status", check=False).stderr
    installation.run("setup")
    assert described(database_url) == fresh


@pytest.mark.parametrize(
    "tampering",
    [
        "DROP PROCEDURE sendonce.worker_sweep",
        "DROP FUNCTION sendonce.routines_checksum",
        "ALTER FUNCTION sendonce.enqueue SECURITY INVOKER",
        "CREATE FUNCTION sendonce.obsolete() RETURNS integer RETURN 1",
        "DROP VIEW sendonce.audit",
        "ALTER TABLE sendonce.evidence DISABLE TRIGGER is_append_only",
        "GRANT EXECUTE ON FUNCTION sendonce.erase_mail TO PUBLIC",
    ],
)
def test_setup_makes_functions_views_and_grants_match(store, db, database_url, fresh, tampering):
    schema.install(store)
    db.execute(tampering)
    schema.install(store)
    assert described(database_url) == fresh
