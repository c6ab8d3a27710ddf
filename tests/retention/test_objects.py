"""Stored objects leave in two steps, and stay for any mail that needs them."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from sendonce.operations.retention.objects import ObjectRetention
from sendonce.outbox.attachments import LEAVING, object_path
from sendonce.store.connection import connect
from tests.records import Records
from tests.retention.planting import count, paths_in, with_file


def leaving(digest):
    return f"{LEAVING}/{object_path('default', digest)}"


@pytest.mark.parametrize("attachments", ["directory", "s3"], indirect=True)
def test_only_unneeded_objects_of_ours_go(records, worker, files, retain, provider, db):
    unused, sent, refused, waiting = (files.put(bytes([number])) for number in range(4))
    files.put(bytes([3]), tenant="other")
    files.objects.put("notes/keep.txt", b"not ours")
    provider.inject("invalid", recipient="refused@mail.example")
    records.enqueue("refused", with_file(refused) | {"to": ["refused@mail.example"]})
    records.enqueue("waiting", with_file(waiting), send_at=datetime.now(UTC) + timedelta(days=99))
    before = paths_in(files)
    retain(days=6)
    assert paths_in(files) == before
    records.enqueue("sent", with_file(sent))
    worker.run()
    assert records.states() == {"accepted": 1, "quarantined": 1, "queued": 1}

    retain(days=2)
    assert leaving(unused) in paths_in(files)
    retain(minutes=59)
    assert leaving(unused) in paths_in(files)
    retain(minutes=2)
    needed = [object_path("default", digest) for digest in (refused, waiting)] + ["notes/keep.txt"]
    assert paths_in(files) == sorted([*needed, object_path("default", sent)])

    retain(days=6)
    retain(hours=2)
    assert paths_in(files) == sorted(needed)
    assert count(db, "leaving_objects") == 0


@pytest.mark.parametrize("attachments", ["directory", "s3"], indirect=True)
def test_an_enqueue_that_races_the_deletion_is_sent(store, worker, files, retain, sent):
    digest = files.put(b"report")
    with connect(store.database_url) as application, application.transaction():
        mail = Records(application).enqueue(email=with_file(digest))
        retain(days=8)
        retain(hours=2)
    retain(hours=2)
    assert paths_in(files) == [leaving(digest)]
    worker.run()
    assert sent() == [mail]


def test_an_upload_while_the_object_leaves_is_kept(files, retain):
    digest = files.put(b"report")
    retain(days=8)
    files.put(b"report")
    retain({"attachment_days": 9}, hours=2)
    assert paths_in(files) == [object_path("default", digest)]


def test_an_upload_after_the_listing_is_not_moved(worker, files, tmp_path):
    digest = files.put(b"report")
    [file] = tmp_path.rglob(digest)
    os.utime(file, (0, 0))
    uploads = []

    class UploadingMeanwhile:
        async def call(self, query, parameters):
            if parameters["step"] == "leave" and parameters["paths"]:
                uploads.append(files.put(b"report"))
            return await worker.database.call(query, parameters)

    worker.wait(ObjectRetention(UploadingMeanwhile(), files, timedelta(days=7)).make_round())
    assert uploads == [digest]
    assert paths_in(files) == [object_path("default", digest)]


def test_the_store_is_listed_once_an_hour(files, retain):
    retain(days=8)
    digest = files.put(b"old by the moved clock")
    retain(minutes=59)
    assert paths_in(files) == [object_path("default", digest)]
    retain(minutes=2)
    assert paths_in(files) == [leaving(digest)]
