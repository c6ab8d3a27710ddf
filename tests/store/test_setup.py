"""Installing the schema: repeatable, with no superuser, and never under another namespace."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from sendonce.store import schema
from sendonce.store.connection import connect
from sendonce.store.errors import OperatorError
from sendonce.store.settings import DUTIES, StoreSettings
from tests.records import Records


def changed(settings, **changes):
    return StoreSettings(**dict(settings) | changes)


@pytest.fixture
def admin(empty_store):
    with connect(empty_store.database_url) as connection:
        yield connection


def test_setup_again_keeps_mail_and_ids(store, records):
    mail = records.enqueue()
    assert schema.install(store) == []
    assert (records.enqueue(), records.states()) == (mail, {"queued": 1})


def test_several_setups_at_once(empty_store):
    with ThreadPoolExecutor(4) as pool:
        for _ in ("installing", "repeating"):
            assert list(pool.map(schema.install, [empty_store] * 4)) == [[]] * 4


def test_of_two_namespaces_at_once_one_is_refused(empty_store):
    rivals = [empty_store, changed(empty_store, namespace=f"{empty_store.namespace}-rival")]
    with ThreadPoolExecutor(2) as pool:
        setups = [pool.submit(schema.install, settings) for settings in rivals]
    assert {type(setup.exception()) for setup in setups} == {type(None), OperatorError}


def test_a_copy_under_another_namespace_is_refused(store):
    for use in (schema.install, schema.open_installation):
        with pytest.raises(OperatorError, match=f"belongs to the namespace '{store.namespace}'"):
            use(changed(store, namespace="staging"))
    schema.open_installation(store).close()


def test_a_database_without_the_schema_says_what_to_run(empty_store):
    with pytest.raises(OperatorError, match="sendonce setup"):
        schema.open_installation(empty_store)


@pytest.mark.parametrize(("options", "left_out"), [("CREATEROLE", []), ("", list(DUTIES))])
def test_an_owner_needs_no_superuser(
    empty_store, admin, make_login, make_worker, sent, options, left_out
):
    url = make_login(admin, options)
    owner = psycopg.conninfo.conninfo_to_dict(url)["user"]
    admin.execute(f"ALTER DATABASE {admin.info.dbname} OWNER TO {owner}")
    settings = changed(empty_store, database_url=url)
    assert schema.install(settings) == schema.install(settings) == left_out

    with schema.open_installation(settings) as connection:
        mail = Records(connection).enqueue()
    make_worker(url=url).run()
    assert sent() == [mail]


def test_a_login_that_may_not_create_the_schema_is_told_so(empty_store, admin, make_login):
    with pytest.raises(OperatorError, match="owner"):
        schema.install(changed(empty_store, database_url=make_login(admin)))


def test_url_spellings_and_awkward_passwords(store, db, make_login):
    url = make_login(db, f"IN ROLE {store.names.role('worker')}", password="p@ss%40 :/?#'é")
    for scheme in ("postgres", "postgresql", "postgresql+psycopg", " PostgreSQL+asyncpg"):
        spelled = url.replace("postgresql", scheme, 1) + "\n"
        with schema.open_installation(changed(store, database_url=spelled)) as connection:
            assert connection.info.dbname == db.info.dbname


@pytest.mark.parametrize("password", ["hunter%zz", "x@hunter"])
def test_an_unencoded_password_is_explained_and_not_shown(postgres, password):
    url = f"postgresql://shop:{password}@127.0.0.1:{postgres.port}/shop"
    with pytest.raises(OperatorError, match="%40") as refusal:
        schema.install(StoreSettings(database_url=url, namespace="shop"))
    assert "hunter" not in str(refusal.value)
