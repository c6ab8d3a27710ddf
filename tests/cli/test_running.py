"""`setup`, `worker` and `stack`."""

import signal
import socket
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from sendonce.cli.settings import load_settings
from sendonce.sandbox.installation import SENDONCE
from sendonce.sandbox.stack.processes import Process
from sendonce.store.connection import connect
from tests.records import Records


def test_setup_twice_keeps_the_mail(bare_cli, empty_store, monkeypatch):
    monkeypatch.setenv("SENDONCE_DATABASE_URL", empty_store.database_url.get_secret_value())
    monkeypatch.setenv("SENDONCE_NAMESPACE", empty_store.namespace)
    assert "Run `sendonce setup`" in bare_cli.refusal("status")

    first = bare_cli.run("setup")
    with connect(empty_store.database_url) as connection:
        records = Records(connection)
        enqueued = records.enqueue()
        assert bare_cli.run("setup") == first
        assert records.enqueue() == enqueued
        assert records.states() == {"queued": 1}
    assert "No provider is set" in bare_cli.refusal("worker")


def test_another_namespace_is_refused(installation, records, provider, store):
    records.enqueue()
    for command in ("setup", "worker"):
        done = installation.run(command, check=False, namespace="staging")
        assert done.returncode == 1
        assert f"belongs to the namespace '{store.namespace}', not 'staging'" in done.stderr
        assert "Traceback" not in done.stderr
    assert records.states() == {"queued": 1}
    assert provider.requests() == []


def test_without_kafka_new_mail_does_not_wait_for_a_stream(installation, records):
    installation.start_worker(recovery_seconds=86_400)
    enqueued = records.enqueue()
    records.wait_for(enqueued, "accepted")
    assert records.details(enqueued, "attempt.started")[0]["via"] == "sweep"


def test_stack_is_usable_once_its_file_appears_and_leaves_nothing(bare_cli, tmp_path):
    config = tmp_path / "sendonce.toml"
    command = [*SENDONCE, "stack", "--no-kafka", "--kind", "ses", "--config-out", config]
    with Process("stack", command) as stack:
        stack.wait_ready(config.exists)
        settings = tomllib.loads(config.read_text())
        main = settings["providers"]["main"]
        assert main["events_queue_url"].startswith(main["base_url"])
        assert httpx.get(f"{main['base_url']}/_sandbox/options").json()["event_queue"]
        assert config.stat().st_mode & 0o077 == 0
        assert bare_cli.report("status")["backlog"]["queued"] == 0
        assert "exists. Remove it" in bare_cli.refusal("stack", "--config-out", config)
        with connect(load_settings().database_url) as connection:
            data = Path(connection.execute("SHOW data_directory").fetchone()["data_directory"])

        stack.send_signal(signal.SIGINT)
        assert stack.wait(30) == 0

    assert "Traceback" not in stack.log_text()
    assert not config.exists()
    assert not data.parent.exists()
    for url in (settings["database_url"], main["base_url"]):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((urlsplit(url).hostname, urlsplit(url).port))
