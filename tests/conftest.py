"""Real services, started once for the whole run, and a fresh database for each test."""

import itertools

import pytest
from hypothesis import settings as hypothesis_settings

from sendonce.sandbox.stack.connect import Connect
from sendonce.sandbox.stack.kafka import Kafka
from sendonce.sandbox.stack.postgres import Postgres
from sendonce.store import schema
from sendonce.store.connection import connect
from sendonce.store.settings import StoreSettings

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def kafka():
    with Kafka() as broker:
        yield broker


@pytest.fixture(scope="session")
def kafka_connect(kafka):
    with Connect(kafka.brokers) as worker:
        yield worker


@pytest.fixture
def empty_store(postgres):
    """Settings for a new database with no schema, under a namespace of its own."""
    name = f"test{next(_numbers)}"
    return StoreSettings(database_url=postgres.create_database(name), namespace=name)


@pytest.fixture
def store(empty_store):
    """Settings for a new database with the schema installed."""
    schema.install(empty_store)
    return empty_store


@pytest.fixture
def database_url(store):
    return store.database_url.get_secret_value()


@pytest.fixture
def db(store):
    """An autocommit connection as the owner, with rows as dicts."""
    with connect(store.database_url) as connection:
        yield connection
