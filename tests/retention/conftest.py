"""In-process workers under the worker's role, on a clock that runs and can be moved ahead."""

import pytest

from sendonce.operations.retention.removal import Retention
from sendonce.operations.retention.settings import RetentionSettings
from sendonce.sandbox.installation import Installation
from tests.cli.conftest import bare_cli  # noqa: F401
from tests.delivery.conftest import make_worker, sent, worker_loop  # noqa: F401
from tests.delivery.workers import NAMESPACE
from tests.s3 import s3  # noqa: F401
from tests.store.conftest import make_login  # noqa: F401


@pytest.fixture
def attachments(request, tmp_path):
    """The `[attachments]` table: a directory, unless a test asks for "s3"."""
    if getattr(request, "param", None) == "s3":
        return request.getfixturevalue("s3").settings()
    return {"url": str(tmp_path / "objects")}


@pytest.fixture
def worker_url(make_login, db, store):  # noqa: F811
    return make_login(db, f"IN ROLE {store.names.role('worker')}")


@pytest.fixture
def worker(make_worker, worker_url, attachments):  # noqa: F811
    ours = make_worker(url=worker_url, attachments=attachments)
    ours.attachments.mark()
    return ours


@pytest.fixture
def files(worker):
    return worker.attachments


@pytest.fixture
def retain(worker, files, records):
    """Moves the clock by `duration`, and lets retention do all that is due."""

    def run(settings=None, **duration):
        records.advance_clock(**duration)
        retention = Retention(worker.database, RetentionSettings(**settings or {}), files)
        worker.wait(retention.remove_rows())
        worker.wait(retention.remove_objects())

    return run


@pytest.fixture
def cli(bare_cli, plain_settings, worker_url, files, tmp_path):  # noqa: F811
    """The command line under the worker's role, on the worker's attachment store."""
    objects = tmp_path / "objects"
    (objects / plain_settings["namespace"]).symlink_to(objects / NAMESPACE)
    changes = {"database_url": worker_url, "attachments": {"url": str(objects)}}
    with Installation(plain_settings | changes, tmp_path):
        yield bare_cli
