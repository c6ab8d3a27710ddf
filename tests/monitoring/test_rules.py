"""The alert rules, the dashboard and the runbook agree with each other and with a real worker."""

import contextlib
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sendonce.sandbox.stack.processes import wait_until
from tests.pipeline.watching import ONE_BY_ONE

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy" / "monitoring"
RULES = (FOLDER / "alerts.yml").read_text()
DASHBOARD = (FOLDER / "dashboard.json").read_text()
MANUAL = (ROOT / "docs" / "how-to" / "monitoring.md").read_text()


def promtool(*arguments, text=None):
    done = subprocess.run(
        ["promtool", *arguments], cwd=FOLDER, input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_pass_their_own_tests():
    promtool("test", "rules", "alerts.test.yml")


def test_each_alert_has_a_runbook_entry_and_a_test():
    rules = [rule for group in yaml.safe_load(RULES)["groups"] for rule in group["rules"]]
    tested = re.findall(r'alertname="(\w+)"', (FOLDER / "alerts.test.yml").read_text())
    assert {rule["alert"] for rule in rules} == set(tested)
    runbooks = {rule["annotations"]["runbook"] for rule in rules}
    assert len(runbooks) == len(rules), "Each alert needs a runbook of its own."
    assert [text for text in runbooks if len(text.split()) < 10] == []
    assert [page for page in re.findall(r"docs/\S+\.md", RULES) if not (ROOT / page).exists()] == []


def test_the_dashboard_queries_are_promql(tmp_path):
    rules = [
        {"record": f"query{number}", "expr": target["expr"].replace("$__rate_interval", "5m")}
        for number, target in enumerate(
            target for panel in json.loads(DASHBOARD)["panels"] for target in panel["targets"]
        )
    ]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


@pytest.fixture
def broken_stream(db, store):
    """Settings for a broker that refuses connections, beside a slot that nothing reads."""
    db.execute("UPDATE sendonce.installation SET streaming = true")
    db.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [store.names.slot])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        yield {"kafka__brokers": address, "kafka__connect_url": f"http://{address}"}
    db.execute("SELECT pg_drop_replication_slot(%s)", [store.names.slot])


def test_a_worker_in_trouble_exports_every_metric_that_is_named(
    installation, records, provider, monitor, broken_stream
):
    provider.inject("server_error", recipient="retried@mail.example")
    provider.inject("unverified_domain", times=None, recipient="blocked@mail.example")
    records.db.execute("SELECT sendonce.start_webhooks()")
    records.enqueue("ORDER-1")
    records.enqueue("ORDER-2", {"to": ["kim@"]})
    records.enqueue("ORDER-3", {"to": ["retried@mail.example"]}, tenant='a "b"\\')
    records.enqueue("ORDER-4", {"from": "x@unverified.example", "to": ["blocked@mail.example"]})
    settings = {"monitoring_port": monitor.port, "recovery_seconds": 0.1, **ONE_BY_ONE}
    installation.start_worker(**settings, **broken_stream)
    wait_until(lambda: len(provider.requests()) >= 3, "three requests")
    installation.run("pause", "--provider", "main")

    named = set(re.findall(r"\b(?:sendonce|process)_\w+", RULES + DASHBOARD))
    if sys.platform != "linux":
        named.discard("process_cpu_seconds_total")

    def missing():
        return named - {sample.name for sample in monitor.samples()}

    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not missing(), "every metric", 15)
    assert missing() == set()

    assert monitor.get("/readyz").status_code == monitor.get("/healthz").status_code == 200
    assert monitor.value("sendonce_stream_joined") == 0
    assert monitor.value("sendonce_slot_state", state="inactive") == 1
    assert monitor.value("sendonce_slot_retained_bytes") > 0
    assert monitor.value("sendonce_recent_bypassing_stream") == 4
    assert monitor.value("sendonce_recent_retries", tenant='a "b"\\') >= 1
    assert monitor.value("sendonce_recent_quarantines", reason="invalid_recipient") == 1
    assert monitor.value("sendonce_provider_request_seconds_count", outcome="accepted") >= 1

    text = monitor.get("/metrics").text
    promtool("check", "metrics", text=text)
    for private in (".example", "ORDER-", "Your receipt", provider.api_key):
        assert private not in text
    assert [n for n in re.findall(r"# TYPE (sendonce_\w+)", text) if f"`{n}`" not in MANUAL] == []
    meanings = dict(re.findall(r"# HELP (sendonce_\w+) (.*)", text))
    assert [name for name, meaning in meanings.items() if len(meaning.split()) < 4] == []

    status = installation.run("status").stdout
    for line in ("Slot +inactive", "Retained WAL +[0-9]", "Bypassed stream, 15 min +4"):
        assert re.search(line, status)
    assert re.search("Quarantined, 15 min +1 invalid_recipient", status)
