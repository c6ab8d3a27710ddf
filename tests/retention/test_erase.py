"""`sendonce erase`, under the worker's role."""

import pytest

from sendonce.outbox.attachments import object_path
from sendonce.store.connection import connect
from tests.pipeline.test_privacy import read_every_table
from tests.records import Records
from tests.retention.planting import ADDRESS, marked_places, paths_in, plant, with_file

ERASE = ("erase", "--recipient", ADDRESS.upper(), "--actor", "dana", "--note", "Request 7")


def test_erasure_leaves_evidence_and_no_marker(
    cli, records, worker, files, provider, db, sent, capsys
):
    provider.inject("invalid", recipient=ADDRESS)
    mails = []
    for name in ("refused", "accepted"):
        mails += plant(records, files, name)
        worker.run()
    db.execute(
        "INSERT INTO sendonce.suppressions (address_hash, tenant, hint, reason, created_at)"
        " VALUES ((sendonce.address_hashes(%s))[1], 'default', %s, 'bounced', now())",
        [[ADDRESS], ADDRESS],
    )
    assert marked_places(db, files) == {"contents", "objects", "suppressions"}
    timelines = {mail: records.timeline(mail) for mail in mails}
    before = read_every_table(db), paths_in(files)

    capsys.readouterr()  # The worker has logged there.
    foreseen = cli.report("erase", "--recipient", ADDRESS, "--dry-run")
    assert (read_every_table(db), paths_in(files)) == before
    done = cli.report(*ERASE)
    assert done == foreseen | {"dry_run": False}
    assert (done["cancelled"], done["contents_removed"], done["objects_deleted"]) == (3, 4, 2)
    assert marked_places(db, files) == set()
    assert db.execute("SELECT hint FROM sendonce.suppressions").fetchall() == [{"hint": None}]
    [change] = db.execute("SELECT * FROM sendonce.changes")
    assert (change["event"], change["actor"]) == ("recipient.erased", "dana")

    assert "Contents removed 0" in " ".join(cli.run(*ERASE).split())
    worker.run()
    assert sent() == [mails[2]]
    assert records.outcome(mails[0]) == ("cancelled", "recipient_erased")
    for mail, timeline in timelines.items():
        assert records.timeline(mail)[: len(timeline)] == timeline
        assert records.details(mail, "message.erased") == [{"actor": "dana", "note": "Request 7"}]


def test_other_mail_keeps_what_it_uses(cli, records, worker, files, sent):
    digest = files.put(b"terms")
    records.enqueue("hers", with_file(digest) | {"to": [ADDRESS]})
    his = records.enqueue("his", with_file(digest))
    elsewhere = records.enqueue("hers", {"to": [ADDRESS]}, tenant="other")
    assert cli.report(*ERASE, "--tenant", "default")["objects_shared"] == 1
    worker.run()
    assert sent() == sorted([his, elsewhere])


def test_an_open_enqueue_keeps_the_object_until_a_second_run(cli, store, records, files):
    digest = files.put(b"terms")
    records.enqueue("hers", with_file(digest) | {"to": [ADDRESS]})
    with connect(store.database_url) as application, application.transaction(force_rollback=True):
        Records(application).enqueue("his", with_file(digest))
        assert "Run this again" in cli.refusal(*ERASE)
        assert paths_in(files) == [object_path("default", digest)]
    assert cli.report(*ERASE)["objects_deleted"] == 1
    assert paths_in(files) == []


@pytest.mark.parametrize(
    ("fault", "state"),
    [("invalid", "cancelled"), ("accept_then_drop", "cancelled"), (None, "accepted")],
)
def test_mail_being_attempted_is_not_retried(
    cli, records, worker, files, provider, db, fault, state
):
    mail = records.enqueue(email={"to": [ADDRESS]})
    if fault:
        provider.inject(fault)
    [lease] = worker.claim()
    cli.run(*ERASE)
    worker.record(lease, worker.send(lease))
    records.advance_clock(hours=1)
    worker.run()

    status = records.status(mail)
    assert (status["state"], status["in_doubt"]) == (state, state == "cancelled")
    assert len(provider.requests()) == 1
    assert marked_places(db, files) == set()


def test_refusals_change_nothing(cli, records):
    mail = records.enqueue(email={"to": ["kim@bücher.example"]})
    erase = ("erase", "--recipient", "kim@bücher.example")
    assert "--note" in cli.refusal(*erase)
    for note in ("For KIM@Bücher.example.", "<kim@xn--bcher-kva.example> asked"):
        assert "must not hold the address" in cli.refusal(*erase, "--note", note)
    assert "not a valid address" in cli.refusal("erase", "--recipient", "kim@", "--note", "7")
    assert records.events(mail) == ["message.accepted"]
