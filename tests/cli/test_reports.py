"""`status`, `show` and `dlq`."""

import re

import pytest


@pytest.fixture
def mail(installation, records, provider):
    """One accepted notification and two dead letters. The worker has ended."""
    provider.inject("invalid", recipient="refused@mail.example")
    ids = {
        "accepted": records.enqueue("ORDER-1", tenant="acme"),
        "refused": records.enqueue("ORDER-2", {"to": ["refused@mail.example"]}, tenant="acme"),
        "mistyped": records.enqueue("ORDER-3", {"to": ["kim@"]}, tenant="globex", policy="bulk"),
    }
    worker = installation.start_worker()
    records.wait_for_states(accepted=1, quarantined=2)
    worker.stop()
    return ids


def test_an_empty_installation_says_so(cli):
    assert "No worker is running" in cli.run("status")
    assert cli.run("dlq", "list") == "No dead letters.\n"
    assert cli.report("dlq", "list") == []
    assert "no [kafka] table" in cli.refusal("dlq", "list", "--topic")


def test_status_counts_what_waits_and_what_ended(cli, mail, records):
    records.enqueue("waiting")

    status = cli.report("status")
    assert status["backlog"]["queued"] == 1
    assert status["closed_last_day"]["accepted"] == 1
    assert sum(row["count"] for row in status["quarantine"]) == 2
    text = cli.run("status")
    assert re.search(r"Queued +1 new", text)
    assert re.search(r"Dead letters .*invalid_recipient", text)


def test_dead_letters_are_filtered_and_shown_without_content(cli, mail, records):
    def listed(*filters):
        return {letter["id"] for letter in cli.report("dlq", "list", *filters)}

    refused, mistyped = mail["refused"], mail["mistyped"]
    assert listed() == listed("--since", "1 Hour") == {refused, mistyped}
    assert listed("--tenant", " acme ") == {refused}
    assert listed("--policy", "BULK") == listed("--reason", "Invalid_Recipient") == {mistyped}
    assert listed("--reason", " Invalid recipient") == {mistyped}
    assert listed("--reason", "") == set()  # An unset shell variable must not select everything.
    assert listed("--until", "1h") == listed("--tenant", "acme", "--policy", "bulk") == set()
    assert "The newest 1 of 2" in cli.run("dlq", "list", "--limit", 1)
    assert cli.refusal("dlq", "list", "--limit", 10**20).endswith(" 1000000")
    assert [row["count"] for row in cli.report("dlq", "list", "--by-reason")] == [1, 1]

    text = cli.run("dlq", "show", "ORDER-2")
    assert re.search(r"Last refusal .*r\*\*\*@mail.example", text)
    assert all(event in text for event in ["enqueued", *records.events(refused)[1:]])
    for private in ("refused@", "Your receipt", "Thank you"):
        assert private not in text + cli.run("dlq", "show", refused, "--json")


def test_show_finds_an_id_or_key_as_people_paste_it(cli, records):
    wanted = records.enqueue("Café-42", tenant="acme")

    for typed in (wanted, wanted.upper(), f"\ufeff {wanted}\r\n", " Café-42 ", "Cafe\u0301-42"):
        assert cli.report("show", typed)["id"] == wanted
    assert "Case matters" in cli.refusal("show", "CAFÉ-42")
    assert "not valid UTF-8" in cli.refusal("show", "Caf\udce9-42")

    records.enqueue("Café-42", tenant="globex")
    assert "Name one with --tenant" in cli.refusal("show", "Café-42")
    assert cli.report("show", "Café-42", "--tenant", " acme")["id"] == wanted


def test_show_finds_a_key_whose_text_is_gone(cli, records):
    erased = records.enqueue("ORDER-1", tenant="acme")
    cli.run("erase", "--recipient", "kim@mail.example", "--note", "Request 4711")

    assert cli.report("show", "ORDER-1")["id"] == erased
    assert cli.report("show", "ORDER-1", "--tenant", "acme")["id"] == erased


def test_status_does_not_blame_a_budget_for_paused_mail(cli, installation, records):
    cli.run("pause", "--tenant", "acme")
    records.enqueue("held", tenant="acme")
    sent = records.enqueue("free", tenant="globex")
    installation.start_worker()
    records.wait_for(sent, "accepted")

    assert re.search(r"Queued +1 waiting for budget or paused", cli.run("status"))


def test_hostile_text_stays_text(cli, installation, records):
    hostile = "[/bold][link=x]:smile:\u202eevil"
    escape = "\x1b]0;title\x07"
    bad = records.enqueue(hostile, {"to": [f"kim@{escape}.example"]}, tenant=hostile)
    installation.start_worker()
    records.wait_for(bad, "quarantined")

    for text in (
        cli.run("show", bad),
        cli.run("dlq", "list"),
        cli.run("tenant", "set", hostile, "--rate", 1),
        cli.refusal("show", hostile + escape),
    ):
        assert "[/bold][link=x]:smile:\\u202eevil" in text
        assert not {"\u202e", "\x1b", "\x07"} & set(text)
    assert cli.report("show", bad)["key"] == hostile


def test_lists_mask_an_address_inside_a_key(cli, records):
    records.enqueue("welcome:kim@mail.example")
    found = cli.run("find", "--to", "kim@mail.example")
    assert "welcome:k***@mail.example" in found
    assert "kim@" not in found
