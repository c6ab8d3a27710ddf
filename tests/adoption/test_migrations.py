"""The manual's migrations, in real Alembic and Django projects."""

# Fixtures come from tests/upgrade, where `store` has no schema yet.
# ruff: noqa: F811

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.util import CommandError
from pydantic import SecretStr
from sqlalchemy import Column, Integer, MetaData, NullPool, Table, create_engine, make_url

from sendonce.outbox import Email, enqueue
from sendonce.outbox.alembic import TABLES, without_sendonce
from sendonce.outbox.schema_file import statements_in
from sendonce.store import schema
from sendonce.testing.database import open_database
from tests.adoption.projects import alembic_project, django_project, printed_schema
from tests.testing_kit.test_guide import DJANGO_CONFTEST, DJANGO_TESTS
from tests.upgrade.conftest import old, released, store  # noqa: F401
from tests.upgrade.released import RecordsOfAnyFormat
from tests.upgrade.test_same_schema import by_psql

EMAIL = Email(sender="a@shop.example", to="kim@mail.example", subject="Hello", text="Hi")
BACKWARDS = {
    alembic_project: "alembic downgrade base",
    django_project: "python manage.py migrate shop zero",
}


@pytest.fixture
def namesake_url(db, database_url):
    """A login named sendonce, which owns the database."""
    if not db.execute("SELECT FROM pg_roles WHERE rolname = 'sendonce'").rowcount:
        db.execute("CREATE ROLE sendonce LOGIN PASSWORD 'dummy'")
    db.execute(f"ALTER DATABASE {db.info.dbname} OWNER TO sendonce")
    return make_url(database_url).set(username="sendonce", password="dummy").render_as_string(False)


def keys(db):
    return [row["key"] for row in db.execute("SELECT key FROM sendonce.status")]


@pytest.mark.parametrize(
    ("make", "driver"), [(alembic_project, "asyncpg"), (django_project, "psycopg2")]
)
def test_a_fresh_install_takes_mail_which_outlasts_a_downgrade(
    make, driver, tmp_path, database_url, db, installation, records, provider
):
    project = make(tmp_path / "project", database_url, driver)
    project.run(project.upgrade)
    enqueue(db, key="early", email=EMAIL)
    project.run(f"{BACKWARDS[make]}; {project.upgrade}")
    installation.run("setup")
    installation.start_worker()
    records.wait_for_states(accepted=1)
    assert [mail.subject for mail in provider.ledger()] == ["Hello"]


@pytest.mark.parametrize(
    ("make", "driver"), [(alembic_project, "psycopg2"), (django_project, "psycopg")]
)
def test_an_upgrade_from_the_first_release(make, driver, tmp_path, old, store, database_url, db):
    first = RecordsOfAnyFormat(db).enqueue("old")
    project = make(tmp_path, database_url, driver)
    project.run(project.upgrade)
    schema.require_installed(db, store.namespace)
    again = enqueue(db, key="old", email=EMAIL)
    assert (str(again.id), again.created, keys(db)) == (first, False, ["old"])


def test_alembic_offline_and_then_the_test_kit(tmp_path, database_url, db):
    project = alembic_project(tmp_path, database_url)
    by_psql(project.run("alembic upgrade head --sql"), database_url)
    assert db.execute("TABLE alembic_version").fetchall() == [{"version_num": "sendonce_1"}]
    db.execute("CREATE VIEW own AS SELECT key FROM sendonce.status")
    db.execute("SELECT sendonce.cancel(key => 'a')")
    with open_database(database_url):
        assert not db.execute("TABLE sendonce.cancellations").fetchall()
        enqueue(db, key="a", email=EMAIL)
        assert db.execute("TABLE own").fetchall() == [{"key": "a"}]


def test_alembic_in_a_transaction_that_is_not_its_own(tmp_path, database_url):
    project = alembic_project(tmp_path, database_url)
    project.edit("migrations/env.py", "connectable.connect()", "connectable.begin()")
    assert "Use connect() instead of begin()" in project.run(project.upgrade, fails=True)


def test_django_refuses_an_atomic_migration_and_passes_over_other_aliases(
    tmp_path, database_url, db
):
    project = django_project(tmp_path, database_url)
    project.edit(project.source, "atomic = False", "")
    assert "with `atomic = False`" in project.run(project.upgrade, fails=True)
    project.edit(project.source, '.sql"', '.sql", database="mail"')
    project.run(project.upgrade)
    assert not db.execute("SELECT FROM pg_namespace WHERE nspname = 'sendonce'").rowcount


def test_the_test_kit_on_a_database_that_pytest_django_migrates(tmp_path, database_url):
    project = django_project(tmp_path, database_url)
    project.absent = ""
    project.write("conftest.py", DJANGO_CONFTEST)
    project.write("test_mail.py", DJANGO_TESTS)
    pytest_django = "python -m pytest -q --ds=settings --reuse-db"
    assert "2 passed in" in project.run(pytest_django)
    # A later migration meets the schema that the kit has taken over.
    later = (tmp_path / project.source).read_text().replace("0001_initial", "0002_sendonce")
    project.write("shop/migrations/0003_sendonce.py", later)
    assert "2 passed in" in project.run(pytest_django)


def test_the_file_as_shells_and_git_save_it(tmp_path):
    file, text = tmp_path / "schema.sql", printed_schema().decode()
    with pytest.raises(ValueError, match="is missing"):
        statements_in(file)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        file.write_text(text, encoding=encoding, newline="\r\n")
        assert statements_in(file)[-1] == text.strip()
    for wrong in ("", text[: len(text) // 2], text + "SELECT 1;"):
        file.write_text(wrong)
        with pytest.raises(ValueError, match="whole and alone"):
            statements_in(file)


@pytest.mark.parametrize("make", [alembic_project, django_project])
def test_a_first_install_under_a_login_named_sendonce(make, tmp_path, namesake_url, db):
    project = make(tmp_path, namesake_url)
    assert "ALTER ROLE sendonce SET search_path" in project.run(project.upgrade, fails=True)
    db.execute(f"ALTER ROLE sendonce IN DATABASE {db.info.dbname} SET search_path = public")
    project.run(project.upgrade)
    assert keys(db) == []


def models(*names):
    metadata = MetaData()
    for name in names:
        Table(name, metadata, Column("id", Integer), Column("added", Integer))
    return metadata


def proposed(url, metadata, filtered=True, **options):
    engine = create_engine(url.replace("://", "+psycopg://"), poolclass=NullPool)
    with engine.connect() as connection:
        options |= {"include_object": without_sendonce(connection)} if filtered else {}
        changes = compare_metadata(MigrationContext.configure(connection, opts=options), metadata)
    return {(c[0], c[2] if c[0].endswith("_column") else c[1].name) for c in changes}


@pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")
@pytest.mark.parametrize(("is_namesake", "include_schemas"), [(0, 1), (1, 0), (1, 1)])
def test_autogenerate_proposes_only_the_applications_changes(
    is_namesake,
    include_schemas,
    store,
    database_url,
    namesake_url,
):
    url = namesake_url if is_namesake else database_url
    with psycopg.connect(url, autocommit=True) as app:
        app.execute("CREATE TABLE orders (id integer); CREATE TABLE unused ()")
        app.execute("CREATE TABLE alembic_version (version_num text)")
        schema.install(store.model_copy(update={"database_url": SecretStr(url)}))
        app.execute("CREATE TABLE later (id integer)")

    metadata, options = models("orders", "later", "new"), {"include_schemas": include_schemas}
    assert ("remove_table", "notifications") in proposed(url, metadata, False, **options)
    assert proposed(url, metadata, **options) == {
        ("add_column", "orders"),
        ("add_column", "later"),
        ("add_table", "new"),
        ("remove_table", "unused"),
    }
    if is_namesake:
        with pytest.raises(CommandError, match="'tokens' leads to sendonce's table"):
            proposed(url, models("tokens"), **options)
    else:
        assert ("add_table", "tokens") in proposed(url, models("tokens"), **options)


def test_the_guides_filter_in_env_py(tmp_path, database_url):
    project = alembic_project(tmp_path, database_url, "asyncpg")
    project.edit("migrations/env.py", "include_object=", "include_schemas=True, include_object=")
    metadata = "from sqlalchemy import MetaData\ntarget_metadata = MetaData()"
    project.edit("migrations/env.py", "target_metadata = None", metadata)
    assert "No new upgrade operations" in project.run(f"{project.upgrade}; alembic check")


def test_the_filter_knows_every_table(store, db):
    schema.install(store)
    tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'sendonce'")
    assert {row["tablename"] for row in tables} <= TABLES, "Add it in outbox/alembic.py."


def test_djangos_flush_keeps_mail_under_a_login_named_sendonce(tmp_path, store, namesake_url, db):
    schema.install(store.model_copy(update={"database_url": SecretStr(namesake_url)}))
    enqueue(db, key="kept", email=EMAIL)
    project = django_project(tmp_path, namesake_url)
    project.run(f"{project.upgrade}; python manage.py flush --no-input")
    assert keys(db) == ["kept"]
