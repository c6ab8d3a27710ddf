"""Copies of an installed database, which are ten times as quick as installing."""

import uuid
from contextlib import contextmanager
from functools import cache

import psycopg
from psycopg.conninfo import conninfo_to_dict

from sendonce.store import schema
from sendonce.store.settings import StoreSettings


def unique_name():
    return f"test_{uuid.uuid4().hex[:12]}"


@cache
def _template_in(postgres):
    name = unique_name()
    settings = StoreSettings(database_url=postgres.create_database(name), namespace=name)
    schema.install(settings)
    return settings


def installed_database(postgres):
    """All on one server have the same namespace."""
    return copy_of(postgres, _template_in(postgres))


@contextmanager
def copy_of(postgres, store):
    """Nobody may be connected to the original."""
    url = store.database_url.get_secret_value()
    name, original = unique_name(), conninfo_to_dict(url)["dbname"]
    with psycopg.connect(postgres.url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {original} STRATEGY FILE_COPY")
    try:
        yield StoreSettings(database_url=url.replace(original, name), namespace=store.namespace)
    finally:
        postgres.drop_database(name)
