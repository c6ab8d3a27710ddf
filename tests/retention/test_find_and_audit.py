"""`sendonce find` and `sendonce audit`."""

import json

import psycopg
import pytest

from tests.retention.planting import MARKER, plant


def test_any_spelling_finds_any_other(cli, records):
    spellings = ["Zoë <ZOE@Bücher.example>", "zoe@xn--bcher-kva.example", " zoe@BÜCHER.example\n"]
    spellings.append("zoe@bu\u0308cher.example")
    mails = [records.enqueue(f"key-{n}", {"bcc": [one]}) for n, one in enumerate(spellings)]
    records.enqueue("other", {"to": ["zoe@bucher.example"]})
    for spelling in spellings:
        assert [mail["id"] for mail in cli.report("find", "--to", spelling)] == mails[::-1]


def test_find_masks_filters_and_outlives_the_content(cli, records, worker, retain):
    mail = records.enqueue(tenant="acme")
    records.enqueue(tenant="other")
    worker.run()
    retain(days=8)
    [found] = cli.report("find", "--to", "Kim@mail.example", "--tenant", "acme")
    assert (found["id"], found["state"], found["key"]) == (mail, "accepted", None)
    text = cli.run("find", "--to", "kim@mail.example")
    assert (text.count("k***@mail.example"), text.count("kim")) == (2, 0)
    assert "No mail" in cli.run("find", "--to", "lee@mail.example")


def test_a_mistyped_address_is_found_or_explained(cli, records):
    mail = records.enqueue(email={"to": ["kim@mail..example"]})
    assert [one["id"] for one in cli.report("find", "--to", "kim@mail..example")] == [mail]
    assert "more than one" in cli.refusal("find", "--to", "a@mail.example, b@mail.example")


def test_an_auditor_exports_corrections_and_reads_no_content(
    cli, records, worker, files, make_login, db, store, monkeypatch
):
    mail = records.enqueue(MARKER, tenant="acme", correlation_id="trace-1")
    [lease] = worker.claim()
    result = worker.send(lease)
    records.advance_clock(hours=1)
    worker.sweep()
    worker.record(lease, result)
    plant(records, files, "of another tenant")
    auditor = make_login(db, f"IN ROLE {store.names.role('auditor')}")
    monkeypatch.setenv("SENDONCE_DATABASE_URL", auditor)

    def export(*options):
        text = cli.run("audit", "--tenant", "acme", *options)
        assert MARKER not in text
        return [json.loads(line) for line in text.splitlines()]

    events = export()
    assert [one["event"] for one in events] == records.events(mail)
    assert {(one["notification_id"], one["correlation_id"]) for one in events} == {
        (mail, "trace-1")
    }
    unknown, late = (one for one in events if one["event"] == "attempt.finished")
    assert (unknown["supersedes"], late["supersedes"]) == (None, unknown["sequence"])
    assert export("--until", unknown["at"]) == events[:2]
    assert export("--since", unknown["at"]) == events[2:]

    with psycopg.connect(auditor, autocommit=True) as connection:
        for forbidden in ("contents", "status", "suppressions", "address_hashes('{a}')"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(f"SELECT * FROM sendonce.{forbidden}")
