"""The pytest fixtures. An application overrides the first three in its conftest.py."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from ..outbox import AttachmentStore
from ..store.errors import OperatorError
from .database import KitDatabase, open_database
from .kit import Kit


@pytest.fixture
def sendonce_database_url() -> str:
    """The URL of the application's test database."""
    # Never SENDONCE_DATABASE_URL, which names a real installation.
    pytest.fail(
        "Define a fixture named sendonce_database_url in conftest.py, which returns the URL of "
        "your test database.",
        pytrace=False,
    )


@pytest.fixture
def sendonce_connection() -> Any:
    """The connection to read enqueued mail through, for tests that never commit."""
    return None


@pytest.fixture
def sendonce_attachments(tmp_path_factory: pytest.TempPathFactory) -> AttachmentStore:
    """An empty store for attachments."""
    store = AttachmentStore(tmp_path_factory.mktemp("sendonce"), namespace="test")
    store.mark()
    return store


@pytest.fixture
def sendonce_database(sendonce_database_url: str) -> Iterator[KitDatabase]:
    """The sendonce schema, installed and empty."""
    with ExitStack() as cleanup:
        try:
            database = cleanup.enter_context(open_database(sendonce_database_url))
        except OperatorError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield database


@pytest.fixture
def sendonce(
    sendonce_database: KitDatabase, sendonce_connection: Any, sendonce_attachments: AttachmentStore
) -> Kit:
    """Asserts what was enqueued, and delivers it to a captured inbox."""
    return Kit(sendonce_database, sendonce_connection, sendonce_attachments)


@pytest.fixture(autouse=True)
def sendonce_comes_first(request: pytest.FixtureRequest) -> None:
    """Resets before the test's other fixtures run, so that the mail they enqueue stays."""
    if "sendonce_database" in request.fixturenames:
        request.getfixturevalue("sendonce_database")
