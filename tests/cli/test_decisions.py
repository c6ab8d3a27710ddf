"""The commands with which an operator decides what is sent."""


def test_dead_letters_are_decided_by_key_id_and_filter(cli, records, db):
    mails = records.enqueue_many(4, tenant="acme", group_name="notice")
    db.execute(
        """
        UPDATE sendonce.notifications
        SET state = 'quarantined', reason = 'attempts_exhausted', closed_at = now(),
            place = NULL, due_at = NULL, in_doubt = public_id = ANY (%s::uuid[])
        """,
        [[mails[1], mails[3]]],
    )
    assert "--all" in cli.refusal("dlq", "replay", "--note", "Why")
    assert "--note" in cli.refusal("dlq", "discard", "--all", "--note", " ")
    assert "No mail has" in cli.refusal("dlq", "discard", "key-0", "typo", "--note", "Why")
    assert "No such option" in cli.refusal("dlq", "discard", "--all", "--accept-duplicate-risk")
    assert "dry run" in cli.run("dlq", "replay", "--all", "--dry-run")
    discarding = " ".join(cli.run("dlq", "discard", "--all", "--dry-run").split())
    assert (
        "Tenants acme (4) Would be discarded 4 of which may already have been sent 2" in discarding
    )
    marking = " ".join(cli.run("dlq", "mark-sent", "--all", "--dry-run").split())
    assert "Would be marked as sent 2 Skipped: never sent 2 Only mail in doubt" in marking
    assert records.states() == {"quarantined": 4}

    why = ("--note", "Checked", "--actor", "ops")
    assert "Discarded" in cli.run("dlq", "discard", "key-0", *why)
    assert cli.report("dlq", "mark-sent", mails[1].upper(), "key-1", *why)["selected"] == 1
    assert "--accept-duplicate-risk" in cli.run("dlq", "replay", "--tenant", "acme", *why)
    risky = cli.report("dlq", "replay", "--since", "1h", "--accept-duplicate-risk", *why)
    assert (risky["done"], risky["in_doubt"]) == (1, 1)
    assert records.details(mails[2], "message.replayed")[0]["actor"] == "ops"
    group = ("status", "--group", "notice")
    assert cli.report(*group, "--tenant", "acme") == {"failed": 1, "accepted": 1, "queued": 2}
    assert "queued" in cli.run(*group, "--tenant", "acme")
    assert "no mail in that group" in cli.run(*group)


def test_policies_get_a_version_for_each_real_change(cli):
    limit = ("--from", "Urgent", "--recipient-limit", 3, "--per", "1h")
    for _ in range(2):
        assert "3 in 1" in cli.run("policy", "set", " Reset", *limit)
    cli.run("policy", "set", "reset", "--recipient-limit", "unlimited")
    for advice, *mistake in [
        ("--per", "--recipient-limit", 3),
        ("recipient limit has a window", "--per", "1h"),
        ("whole number", "--recipient-limit", 2.5, "--per", "1h"),
        ("within its maximum", "--backoff", "1h"),
        ("bulk, default", "--from", "typo"),
    ]:
        assert advice in cli.refusal("policy", "set", "reset", *mistake)
    versions = [row for row in cli.report("policy", "list", "--all") if row["name"] == "reset"]
    assert {row["version"]: row["recipient_limit"] for row in versions} == {1: 3, 2: None}


def test_pausing_and_a_providers_rate(cli, records):
    records.enqueue(tenant="acme")
    assert "Name one thing" in cli.refusal("pause")
    assert "There are: main" in cli.refusal("pause", "--provider", "typo")
    assert "Paused the tenant acme." in cli.run("pause", "--tenant", " acme")
    assert "acme is paused" in cli.run("status")
    cli.run("pause", "--tenant", "*")
    assert "All tenants are paused" in cli.run("status")
    assert "still paused" in cli.run("resume", "--tenant", "acme")
    cli.run("resume", "--tenant", "*")
    assert not any(row["paused"] for row in cli.report("tenant", "list"))

    cli.run("pause", "--provider", "Main")
    assert "main is paused" in cli.run("status")
    cli.run("provider", "set", "main", "--rate", "20/s")
    changed = {"name": "main", "rate": 20, "rate_from": "operator", "paused": True}
    assert cli.report("provider", "list") == [changed]
    cli.run("resume", "--provider", "main")
    assert "settings" in cli.run("provider", "set", "main", "--rate", "default")
    assert "paused" not in cli.run("status")
