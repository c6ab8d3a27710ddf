import psycopg
import pytest

from sendonce.testing import (  # noqa: F401
    sendonce,
    sendonce_attachments,
    sendonce_comes_first,
    sendonce_connection,
    sendonce_database,
)


@pytest.fixture(scope="session")
def sendonce_database_url(postgres):
    """One database for all of these tests, owned by a login that is no superuser."""
    url = postgres.create_database("kit")
    with psycopg.connect(url, autocommit=True) as server:
        server.execute("CREATE ROLE kit_owner LOGIN PASSWORD 'dummy'")
        server.execute("ALTER DATABASE kit OWNER TO kit_owner")
        return f"postgresql://kit_owner:dummy@127.0.0.1:{server.info.port}/kit"


@pytest.fixture
def app(sendonce_database_url):
    with psycopg.connect(sendonce_database_url, autocommit=True) as connection:
        yield connection
