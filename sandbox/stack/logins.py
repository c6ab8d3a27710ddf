"""Debezium's own login, made as an operator makes it."""

import secrets
from contextlib import suppress
from urllib.parse import urlsplit

import psycopg
from psycopg import sql


def create_connector_login(database_url: str, namespace: str) -> str:
    """Takes a superuser's URL, and returns the same address for a new login with one duty."""
    role = f"{namespace.replace('-', '_')}_connector"
    login, password = f"debezium_{secrets.token_hex(4)}", secrets.token_hex(16)
    with psycopg.connect(database_url, autocommit=True) as connection:
        with suppress(psycopg.errors.DuplicateObject):
            connection.execute(sql.SQL("CREATE ROLE {}").format(sql.Identifier(role)))
        create = sql.SQL("CREATE ROLE {} LOGIN REPLICATION PASSWORD {} IN ROLE {}")
        connection.execute(create.format(sql.Identifier(login), password, sql.Identifier(role)))
    url = urlsplit(database_url)
    return url._replace(netloc=f"{login}:{password}@{url.netloc.rpartition('@')[2]}").geturl()
