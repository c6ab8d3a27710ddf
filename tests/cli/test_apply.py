"""`sendonce apply` and `sendonce export`, beginning with the manual's example."""

import io
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sendonce.operations.configuration.applying import apply_configuration
from sendonce.operations.decision import Decision
from sendonce.sandbox.stack.processes import wait_until
from sendonce.store.connection import connect
from tests.records import Records, held_by

MANUAL = (Path(__file__).parents[2] / "docs" / "how-to" / "budgets.md").read_text()
[EXAMPLE] = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
PRINTED = """\
tenants."*".rate: "unlimited" -> 10
tenants.acme.rate: not set -> 50
tenants.acme.daily_cap: not set -> 100000
tenants.acme.route: not set -> ["main"]
policies.password-reset.priority: not set -> "high"
policies.password-reset.max_attempts: not set -> 200
policies.password-reset.backoff: not set -> "1s"
policies.password-reset.max_backoff: not set -> "3m"
policies.password-reset.max_age: not set -> "6h"
policies.password-reset.recipient_limit: not set -> 3
policies.password-reset.per: not set -> "1h"
providers.main.rate: not set -> 20
Policies that the file does not name are kept: bulk, default, urgent.
Would change 12 settings.
"""

MISTAKES = {
    "": "names no tenant, policy or provider",
    "[tenants]": "names no tenant, policy or provider",
    "[tenants.*]": "is not valid TOML",
    "a = " + "[" * 5000: "nested too deeply",
    "#" * 10_000_001: "larger than 10 MB",
    "".join(f"[policies.p{n}]\n" for n in range(1001)): "policies: A file can have at most 1,000",
    'database_url = "x"': "database_url: There is no such key. Use tenants, policies, providers.",
    "[[tenants]]": "tenants: Put settings in a table, [tenants.NAME]",
    "[tenants]\nrate = 1": "tenants.rate: Put settings in a table",
    "[tenants.acme.example]": "tenants.acme.example: There is no such key. A name with a dot",
    '[tenants." "]': 'tenants." ": The name must have 1 to 128 characters',
    '[tenants."a\\u0000"]': 'tenants."a\\u0000": The name must not hold control characters',
    '[tenants.a]\n[tenants." a"]': 'tenants." a": It repeats tenants.a.',
    "[tenants.a]\nrate = 1\nRate = 2": "tenants.a.Rate: It repeats tenants.a.rate.",
    "[tenants.a]\npaused = false": "tenants.a.paused: There is no such key. Use rate, burst",
    "[tenants.a]\nrate = 0": "tenants.a.rate: Write a plain number from 0.00001",
    "[tenants.a]\nrate = [1]": "tenants.a.rate: Write a number, or words in quotes",
    "[tenants.a]\nrate = true": "tenants.a.rate: Write a plain number",
    '[tenants.a]\ndaily_cap = "1,000"': "tenants.a.daily_cap: Write a whole number",
    '[tenants.a]\nroute = ["mian"]': "tenants.a.route: No provider is named 'mian'",
    "[tenants.a]\nroute = []": "tenants.a.route: Name each provider once",
    "[policies.a]\n[policies.A]": "policies.A: It repeats policies.a.",
    "[policies.a]\nbackoff = 5": "policies.a.backoff: Write a number and a unit",
    "[policies.a]\nmax_attempts = 0": "policies.a.max_attempts: Write a whole number",
    '[policies.a]\npriority = "top"': "policies.a.priority: Write high, normal or low",
    '[policies.a]\nfrom = "typo"': "policies.a.from: No policy is named 'typo'",
    '[policies.a]\nfrom = ""': "policies.a.from: Write the name of a policy",
    '[policies.a]\nfrom = "b"\n[policies.b]\nfrom = "a"': "from: A policy cannot start from itself",
    "[policies.a]\nrecipient_limit = 3": "policies.a.per: Give both recipient_limit and per",
    '[tenants.a]\nrate = 1\n[policies.fine]\n[policies.z]\nbackoff = "1d"': "policies.z.backoff:",
    "[providers.mian]": "providers.mian: No provider is named 'mian'",
    '[providers.main]\nrate = "unlimited"': "providers.main.rate: A provider always has a rate",
}


def saved(text):
    Path("limits.toml").write_bytes(text.encode())
    return "limits.toml"


def record(db):
    query = "SELECT event, subject, actor, note FROM sendonce.changes ORDER BY sequence"
    return [tuple(row.values()) for row in db.execute(query)]


def policies(cli):
    return {row["name"]: row for row in cli.report("policy", "list")}


def test_the_example_is_shown_applied_once_and_put_on_the_record(cli, db):
    file, before = saved(EXAMPLE), cli.run("export")
    assert cli.run("apply", file, "--dry-run").startswith(PRINTED)
    assert (cli.run("export"), record(db)) == (before, [])

    printed = cli.run("apply", file, "--note", "Launch", "--actor", "ci")
    assert "Changed 12 settings." in printed
    assert "Warning: No tenant named 'acme' is known" in printed
    acme = cli.report("tenant", "list")[1]
    assert (acme["rate"], acme["daily_cap"], acme["route"]) == (50, 100_000, ["main"])
    reset = policies(cli)["password-reset"]
    assert (reset["priority"], reset["recipient_window_seconds"]) == ("high", 3600)
    assert cli.report("provider", "list")[0]["rate"] == 20

    assert "Nothing to change." in cli.run("apply", file)
    assert policies(cli)["password-reset"]["version"] == 1
    assert record(db) == [
        ("policy.changed", "password-reset", "ci", "Launch"),
        ("tenant.changed", "*", "ci", "Launch"),
        ("tenant.changed", "acme", "ci", "Launch"),
        ("provider.changed", "main", "ci", "Launch"),
    ]


def test_what_is_left_out_needs_prune_and_policies_and_pauses_stay(cli, records, db):
    records.enqueue(tenant="acme")
    cli.run("apply", saved(EXAMPLE))
    cli.run("pause", "--tenant", "acme")
    cli.run("pause", "--provider", "main")
    before = record(db)

    for last_line in (
        "[tenants.acme]",
        "daily_cap",
        "[policies.password-reset]",
        'from = "urgent"',
    ):
        end = EXAMPLE.index("\n", EXAMPLE.index(last_line))
        cut = saved(EXAMPLE[:end] + "\n[providers.main]\nrate = 30")
        assert "reset them with --prune" in cli.refusal("apply", cut)
    file = saved("[tenants.acme]\nrate = 60")
    refusal = cli.refusal("apply", file, "--dry-run")
    assert "tenants.acme.daily_cap: 100000 -> not set (left out of the file)" in refusal
    assert not cli.report("apply", file, "--prune", "--dry-run")["applied"]
    assert record(db) == before

    outcome = cli.report("apply", file, "--prune")
    assert [tuple(change.values()) for change in outcome["changes"]] == [
        ("tenants", "acme", "rate", 50, 60, False),
        ("tenants", "acme", "daily_cap", 100_000, None, True),
        ("tenants", "acme", "route", ["main"], None, True),
        ("tenants", "*", "rate", 10, "unlimited", True),
        ("providers", "main", "rate", 20, None, True),
    ]
    assert outcome["applied"]
    assert "password-reset" in outcome["kept_policies"]
    assert policies(cli)["password-reset"]["recipient_limit"] == 3
    tenants = [(t["rate"], t["daily_cap"], t["paused"]) for t in cli.report("tenant", "list")]
    assert tenants == [(None, None, False), (60, None, True)]
    [main] = cli.report("provider", "list")
    assert (main["rate_from"], main["paused"]) == ("settings", True)
    assert "60 -> not set\n" in cli.run("apply", saved('[tenants.acme]\nrate = "default"'))


def test_a_policy_follows_its_base_as_the_file_has_it(cli):
    text = """
        policies.last = {from = "reset", recipient_limit = "unlimited"}
        policies.reset = {from = "urgent", recipient_limit = 3, per = "1h"}
        policies.urgent = {max_attempts = 7}
        policies.plain = {}
    """
    cli.run("apply", saved(text))
    cli.run("apply", saved(text.replace("7", "8")))
    assert {
        name: (row["version"], row["priority"], row["max_attempts"], row["recipient_limit"])
        for name, row in policies(cli).items()
    } == {
        "bulk": (1, "low", 40, None),
        "default": (1, "normal", 100, None),
        "last": (2, "high", 8, None),
        "plain": (1, "normal", 100, None),
        "reset": (2, "high", 8, 3),
        "urgent": (3, "high", 8, None),
    }


def test_an_export_changes_nothing_however_it_is_saved(cli):
    for tenant in ("café.example", 'a "b" \\ 🙂'):
        cli.run("tenant", "set", tenant, "--rate", "0.00001", "--burst", "unlimited")
    cli.run("tenant", "set", "*", "--daily-cap", 0, "--submission-rate", 2.5, "--route", "main")
    cli.run("policy", "set", "default", "--route", "main", "--backoff", "0.000015s")
    cli.run("policy", "set", "été", "--from", "bulk", "--max-age", "100001s")
    cli.run("provider", "set", "main", "--rate", "12.345")
    text = cli.run("export")
    assert '[tenants."café.example"]\nrate = 1e-05\n' in text

    retyped = (
        text.replace("[policies.bulk]", '[ Policies." Bulk " ]')
        .replace("daily_cap = 0", 'Daily-Cap = " 0 "')
        .replace('"low"', '"LOW"')
        .replace('"20h"', '"20 Hours"')
        .replace('["main"]', '" Main, "')
    )
    for variant in (
        text,
        "\ufeff" + text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        unicodedata.normalize("NFD", text),
        retyped,
    ):
        assert "Nothing to change." in cli.run("apply", saved(variant))


def test_a_name_that_the_terminal_cannot_show_is_escaped(cli, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", terminal)
        cli.run("apply", saved('[tenants."café"]\nrate = 1'))
    assert b'tenants."caf\\xe9".rate: not set -> 1' in terminal.buffer.getvalue()


def test_a_mistake_names_its_table_and_key_and_changes_nothing(cli, db):
    before = cli.run("export")
    for text, message in MISTAKES.items():
        assert message in cli.refusal("apply", saved(text), "--prune")
    too_long = saved('[policies.bulk]\nbackoff = "2h"')
    assert "longer than max_backoff" in cli.refusal("apply", too_long, "--dry-run")
    Path(too_long).write_text(EXAMPLE, encoding="utf-16")
    assert "Save it as UTF-8" in cli.refusal("apply", too_long)
    assert "Cannot read missing.toml" in cli.refusal("apply", "missing.toml")
    assert (cli.run("export"), record(db)) == (before, [])


@pytest.mark.parametrize("tenant", ["acme", "*"])
def test_a_raised_cap_frees_waiting_mail(cli, records, db, tenant):
    cli.run("apply", saved(f'[tenants."{tenant}"]\ndaily_cap = 0'))
    records.enqueue(tenant="acme")
    db.execute("SET search_path = sendonce")
    db.execute("SELECT put_in_queue(array_agg(ref)) FROM notifications")
    is_due = "SELECT FROM turns WHERE due_at <= clock()"
    assert db.execute(is_due).rowcount == 0
    cli.run("apply", saved(f'[tenants."{tenant}"]\ndaily_cap = 1'))
    assert db.execute(is_due).rowcount == 1


def test_applies_take_turns_while_mail_is_enqueued_and_sent(
    installation, store, db, application, provider
):
    written = {
        "tenants": {"*": {"rate": 500}, "acme": {"rate": 100}},
        "policies": {"default": {"max_attempts": 5}},
        "providers": {},
    }

    def apply(connection):
        return apply_configuration(connection, written, Decision("ci"), prune=False, dry_run=False)

    installation.start_worker()
    waiting = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND pid = %s"
    with connect(store.database_url) as other, ThreadPoolExecutor() as pool:
        pid = other.info.backend_pid
        with application.transaction():
            assert len(apply(application).changes) == 3
            application.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            second = pool.submit(apply, other)
            wait_until(lambda: db.execute(waiting, [pid]).rowcount, "the second apply to wait")
            mail = Records(db).enqueue(tenant="acme")
            Records(db).wait_for(mail, "accepted")
        assert second.result().changes == []
    assert held_by(provider) == [mail]
    assert len(record(db)) == 3
