"""One server and one worker for each test file, as the worker role behind PgBouncer."""

import uuid
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from bench.console_client import Operator
from sendonce.operations.tokens import Token, create_token
from sendonce.sandbox.installation import Installation
from sendonce.store.connection import connect
from tests.browser import browser
from tests.server.conftest import PASSWORD, TESTER, installation, pooler, server, store, tenant

__all__ = ["browser", "installation", "pooler", "server", "store", "tenant"]

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module")
def worker(installation):
    return installation.start_worker()


@pytest.fixture
def operator_token(db):
    def make(name=None, read_only=False):
        token = Token(name or uuid.uuid4().hex, "operator", read_only=read_only)
        return create_token(db, token, TESTER)

    return make


@pytest.fixture
def visit(server):
    with ExitStack() as cleanup:

        def open_client(secret=None, url=server.url):
            client = Operator(
                base_url=f"{url}/console", follow_redirects=True, trust_env=False, verify=False
            )
            cleanup.enter_context(client)
            if secret:
                assert client.sign_in(secret).url.path == "/console"
            return client

        yield open_client


@pytest.fixture
def console(visit, operator_token):
    return visit(operator_token())


@pytest.fixture
def page(browser):
    """Signed out, and with no JavaScript."""
    with browser.new_context(java_script_enabled=False) as context:
        context.set_default_timeout(15_000)
        yield context.new_page()


def sign_in(page, server, secret):
    """Returns the session's cookie."""
    page.goto(f"{server.url}/console/sign-in")
    page.get_by_label("Operator token").fill(secret)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    return page.context.cookies()[0]["value"]


@pytest.fixture
def signed_in(page, server, operator_token):
    sign_in(page, server, operator_token())
    return page


@pytest.fixture
def dead_letter(worker, provider, records, tenant):
    """Has the provider refuse one mail. A conflict leaves it in doubt."""

    def make(key, fault="invalid", tenant=tenant):
        # For this mail alone, or one that an earlier test replayed could meet the fault.
        with records.db.transaction():
            mail = records.enqueue(key, tenant=tenant)
            provider.inject(fault, key=mail)
        records.wait_for(mail, "quarantined")
        return mail

    return make


@pytest.fixture(scope="module")
def lone_server(installation, store, tmp_path_factory):
    """With a login of its own, so that it alone can lose the database."""
    name = f"{store.namespace}_outage"
    with connect(store.database_url) as db:
        role = f"{store.namespace}_worker"
        db.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}' IN ROLE {role}")
    address = store.database_url.get_secret_value().rpartition("@")[2]
    login = {"database_url": f"postgresql://{name}:{PASSWORD}@{address}"}
    with Installation(installation.settings | login, tmp_path_factory.mktemp("lone")) as other:
        yield other.start_server(), name


def end_connections(db, login):
    query = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = %s"
    db.execute(query, [login])


def shut_out(db, login):
    db.execute(f"ALTER ROLE {login} NOLOGIN")
    end_connections(db, login)


@pytest.fixture
def planted(db, records, tenant):
    """Dead letters that all share one time. When replayed, they wait for their `send_at`."""

    def plant(count, tenant=tenant, in_doubt=False, reason="attempts_exhausted"):
        with db.transaction():
            mails = records.enqueue_many(
                count, uuid.uuid4().hex[:8], tenant=tenant, send_at="2999-01-01T00:00:00Z"
            )
            db.execute(
                "UPDATE sendonce.notifications SET state = 'quarantined', reason = %s,"
                " in_doubt = %s, closed_at = now(), place = NULL, due_at = NULL"
                " WHERE public_id = ANY (%s::uuid[])",
                [reason, in_doubt, mails],
            )
        return mails

    return plant


def search_for(page, text):
    page.get_by_role("searchbox").fill(text)
    page.get_by_role("button", name="Search").click()


def dry_run(console, action, **filters):
    return console.get("/dead-letters/preview", params={"action": action, **filters})


def confirm(page, verb):
    page.get_by_label("Note").fill("Checked")
    page.get_by_role("button", name=f"{verb} now").click()
    page.wait_for_url("**/decisions/**")
