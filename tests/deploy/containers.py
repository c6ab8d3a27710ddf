"""For `--docker`: the shipped compose file, behind the interface of the local services."""

import re
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from unittest.mock import patch

import psycopg
from psycopg import sql

from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.stack.processes import LOOPBACK, free_port, wait_until

ROOT = Path(__file__).parents[2]
PASSWORD = "only-for-tests"


class Container(AbstractContextManager):
    def __init__(self, compose, name, port):
        self._compose = compose
        self._name = name
        self.brokers = f"{LOOPBACK}:{port}"
        self.url = f"http://{LOOPBACK}:{port}"

    def __exit__(self, *_):
        """The whole project is taken down at once."""

    def log_text(self):
        return "".join(self._compose.get_logs(self._name))


class PostgresContainer(Container):
    def __init__(self, compose, port):
        super().__init__(compose, "postgres", port)
        self._server = f"postgresql://postgres:{PASSWORD}@{LOOPBACK}:{port}"
        self.url = f"{self._server}/postgres"

    def create_database(self, name):
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return f"{self._server}/{name}"


class Containers:
    def __init__(self, compose, variables):
        self.postgres = PostgresContainer(compose, variables["POSTGRES_PORT"])
        self.kafka = Container(compose, "kafka", variables["KAFKA_PORT"])
        self.connect = Container(compose, "connect", variables["CONNECT_PORT"])

    def inner_url(self, url):
        """The same login and database, as Connect reaches them."""
        return re.sub(r"@[^/]+", "@postgres:5432", url)


def private_variables():
    """A project and ports of its own, and never the real provider. These win over .env."""
    ports = {f"{name}_PORT": str(free_port()) for name in ("POSTGRES", "KAFKA", "CONNECT")}
    return ports | {
        "PROVIDER_PORT": str(free_port()),
        "SERVER_PORT": str(free_port()),
        "COMPOSE_PROJECT_NAME": f"sendonce-test-{ports['POSTGRES_PORT']}",
        "POSTGRES_PASSWORD": PASSWORD,
        "RESEND_API_KEY": "",
    }


@contextmanager
def running_containers():
    # Imported here, since every other test run would pay for loading Docker's client.
    from testcontainers.compose import DockerCompose

    variables = private_variables()
    with (
        patch.dict("os.environ", variables),
        DockerCompose(ROOT, "docker-compose.yml", build=True) as compose,
    ):
        with SandboxProvider.at(f"http://{LOOPBACK}:{variables['PROVIDER_PORT']}") as provider:
            wait_until(provider.accepted_count, "the image to deliver a sample order", 120)
        yield Containers(compose, variables)
