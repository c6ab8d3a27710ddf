"""One database and one event loop for all examples, with the server's routes in this process."""

import asyncio
import functools
from contextlib import ExitStack

import pytest
import uvloop

from sendonce.consumers.providers.http import client
from sendonce.store.connection import connect
from tests.databases import installed_database
from tests.fuzz.scripted import TABLES, Network
from tests.fuzz.served import Served
from tests.providers.adapters import Adapter
from tests.records import Records


@pytest.fixture(scope="module", autouse=True)
def certificates_loaded_once():
    """Loading them would be most of the cost of an example."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "https_context", functools.cache(client.https_context))
        yield


@pytest.fixture(scope="module")
def store(postgres):
    with installed_database(postgres) as settings:
        yield settings


@pytest.fixture(scope="module")
def db(store):
    with connect(store.database_url) as connection:
        yield connection


@pytest.fixture(scope="module")
def records(db):
    return Records(db)


@pytest.fixture(scope="module")
def runner():
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as running:
        yield running


@pytest.fixture(scope="module")
def network():
    scripted = Network()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client.HttpClient, "call", scripted.call)
        yield scripted


@pytest.fixture(scope="module")
def adapters(runner, network):
    opened = {kind: Adapter(runner, table) for kind, table in TABLES.items()}
    yield opened
    for adapter in opened.values():
        runner.run(adapter.provider.close())


@pytest.fixture(scope="module")
def serve(runner, store, network):
    with ExitStack() as cleanup:
        yield lambda providers: cleanup.enter_context(Served(runner, store, providers))
