import pytest


def limits(cli):
    return {row["name"]: (row["rate"], row["daily_cap"]) for row in cli.report("tenant", "list")}


def test_limits_are_set_listed_and_put_on_the_record(cli, db):
    cli.run("tenant", "set", " acme ", "--rate", "50/s", "--note", "Launch", "--actor", "ops")
    cli.run("tenant", "set", "acme", "--daily-cap", 1000)
    assert limits(cli) == {"*": (None, None), "acme": (50, 1000)}
    assert "* (defaults)" in cli.run("tenant", "list")
    query = "SELECT actor, note FROM sendonce.changes WHERE subject = 'acme' ORDER BY sequence"
    assert db.execute(query).fetchone() == {"actor": "ops", "note": "Launch"}


def test_a_tenant_can_leave_the_defaults_and_return_to_them(cli):
    cli.run("tenant", "set", "*", "--rate", 5)
    cli.run("tenant", "set", "acme", "--rate", "Unlimited")
    assert limits(cli) == {"*": (5, None), "acme": (None, None)}
    cli.run("tenant", "set", "acme", "--rate", "default")
    assert limits(cli)["acme"] == (5, None)


def test_a_doubtful_limit_changes_nothing(cli):
    assert "Name what to change" in cli.refusal("tenant", "set", "acme")
    for rate in ("0", "-1", "nan", "1,000", "fast"):
        assert "from 0.00001 to" in cli.refusal("tenant", "set", "acme", "--rate", rate)
    assert "whole number" in cli.refusal("tenant", "set", "acme", "--daily-cap", "1.5")
    assert limits(cli) == {"*": (None, None)}


@pytest.mark.parametrize(
    "command",
    [
        ("pause", "--tenant"),
        ("resume", "--tenant"),
        ("tenant", "set", "--rate", 1),
        ("suppression", "add", "lee@mail.example", "--tenant"),
        ("erase", "--recipient", "lee@mail.example", "--note", "Request 7", "--tenant"),
        ("find", "--to", "lee@mail.example", "--tenant"),
    ],
    ids=lambda command: command[0],
)
def test_a_mistyped_tenant_gets_a_warning_every_time(cli, records, command):
    records.enqueue(tenant="acme")
    cli.run("token", "create", "billing", "--tenant", "globex", "--any-sender-domain")
    for known in (" acme", "globex"):
        assert "Warning" not in cli.run(*command, known)
    for _ in range(2):
        assert "Warning: No tenant named 'Acme' is known" in cli.run(*command, "Acme")


def test_an_unknown_tenant_is_paused_all_the_same(cli):
    cli.run("pause", "--tenant", "new")
    assert "Warning" not in cli.run("pause", "--tenant", "*")
    assert cli.report("status")["paused_tenants"] == ["*", "new"]
