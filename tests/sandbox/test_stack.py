"""The local stack is private, keeps its data across restarts, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.smtp.client import SandboxSmtp
from sendonce.sandbox.stack import jars, programs
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.postgres import Postgres
from sendonce.sandbox.stack.processes import Process, StackError, wait_until
from sendonce.sandbox.stack.scratch import ScratchDirectory

OWNER = """
import signal, sys
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.processes import Process

signal.signal(signal.SIGINT, signal.default_int_handler)
with LocalStack(kafka=False) as stack:
    with Process("a program with a child", ["sh", "-c", "sleep 60 & wait"]) as frozen:
        frozen.send_signal(signal.SIGSTOP)
        print(stack.directory, stack.postgres.pid, flush=True)
        sys.stdin.read()
"""


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def listening_addresses(pid):
    connections = psutil.Process(pid).net_connections("inet")
    return {each.laddr.ip for each in connections if each.status == psutil.CONN_LISTEN}


def query(url, statement):
    with psycopg.connect(url) as connection:
        return connection.execute(statement).fetchone()[0]


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


class TestWholeStack:
    @pytest.fixture(scope="class")
    @classmethod
    def whole(cls):
        with LocalStack() as stack:
            yield stack

    def test_listens_on_loopback_only(self, whole):
        assert query(whole.postgres.url, "SHOW listen_addresses") == "127.0.0.1"
        assert query(whole.postgres.url, "SHOW unix_socket_directories") == ""
        assert listening_addresses(whole.kafka.pid) == {"127.0.0.1"}
        assert listening_addresses(whole.connect.pid) == {"127.0.0.1"}

    def test_postgres_refuses_a_wrong_password(self, whole):
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(whole.postgres.url, password="postgres")

    def test_connect_has_the_plugins_of_the_outbox_connector(self, whole):
        url = f"{whole.connect.url}/connector-plugins?connectorsOnly=false"
        plugins = {plugin["class"] for plugin in httpx.get(url, trust_env=False).json()}
        assert plugins >= {
            "io.debezium.connector.postgresql.PostgresConnector",
            "io.debezium.transforms.outbox.EventRouter",
            "org.apache.kafka.connect.transforms.DropHeaders",
            "org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
        }

    def test_postgres_keeps_its_data_across_a_crash_and_a_stop(self, whole):
        url = whole.postgres.create_database("kept")
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE words AS SELECT 'grüße' AS word")
        for end in (whole.postgres.kill, whole.postgres.stop):
            end()
            with pytest.raises(psycopg.OperationalError):
                psycopg.connect(url)
            whole.postgres.start()
            assert query(url, "SELECT word FROM words") == "grüße"

    def test_kafka_keeps_its_topics_across_a_restart(self, whole):
        admin = AdminClient({"bootstrap.servers": whole.kafka.brokers, "log_level": 0})
        admin.create_topics([NewTopic("kept", 1, 1)])["kept"].result()
        first_pid = whole.kafka.pid
        whole.kafka.stop()
        whole.kafka.start()
        assert whole.kafka.pid != first_pid
        assert "kept" in admin.list_topics(timeout=30).topics


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=repr)
def test_nothing_outlives_its_owner(number):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        text=True,
    ) as owner:
        directory, postgres_pid = owner.stdout.readline().rsplit(maxsplit=1)
        descendants = psutil.Process(owner.pid).children(recursive=True)
        assert int(postgres_pid) in [process.pid for process in descendants]
        folders = [Path(each.cmdline()[-1]) for each in descendants if is_remover(each)]
        assert Path(directory) in folders
        assert [folder.is_dir() for folder in folders] == [True, True]
        # To the whole group, as a terminal or a CI runner sends it.
        os.killpg(owner.pid, number)
        owner.wait(30)

    wait_until(lambda: not any(map(alive, descendants)), "every process to end")
    assert not any(folder.exists() for folder in folders)


def is_remover(process):
    return process.name() in ("sh", "bash") and "sendonce-remover" in process.cmdline()


def test_a_folder_is_removed_whatever_path_holds(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with ScratchDirectory("test", parent=tmp_path) as scratch:
        (scratch.path / "password").touch()
    assert not scratch.path.exists()


@pytest.mark.parametrize("stand_in", [SandboxProvider, SandboxSmtp])
def test_a_stand_in_imports_nothing_from_the_current_folder(stand_in, tmp_path, monkeypatch):
    (tmp_path / "email.py").write_text("raise SystemExit('This is the wrong module.')")
    monkeypatch.chdir(tmp_path)
    with stand_in() as provider:
        assert provider.accepted_count() == 0


def test_a_failed_start_shows_the_log_and_leaves_nothing():
    before = set(psutil.Process().children())
    postgres = Postgres({"wal_level": "plenty"})
    postgres.launch()
    folder = postgres.process.command[2].parent

    with pytest.raises(StackError, match=r'(?s)Postgres exited.*"wal_level": "plenty"'), postgres:
        pass

    assert set(psutil.Process().children()) <= before
    assert not folder.exists()


def test_postgres_starts_when_the_temporary_folder_is_private(tmp_path, monkeypatch):
    tmp_path.chmod(0o700)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with Postgres() as postgres:
        assert query(postgres.url, "SHOW wal_level") == "logical"


def test_a_process_reports_its_own_id_output_and_exit_code():
    process = Process("shell", ["sh", "-c", "echo $$; exit 3"]).start()
    assert process.wait(10) == 3
    assert process.log_text() == f"{process.pid}\n"
    assert not process.running


def test_a_process_that_ignores_the_request_to_stop_is_killed():
    with Process("stubborn", ["sh", "-c", "trap '' TERM; echo ready; sleep 60"]) as process:
        process.wait_ready(process.log_text)
        process.stop(timeout=0.1)
        assert process.wait() == -signal.SIGKILL


def test_a_program_that_does_not_exist_is_named():
    with pytest.raises(StackError, match=r"(?s)could not be started.*no-such-program"):
        Process("worker", ["no-such-program"]).start()


@pytest.mark.parametrize("name", ["postgres", "java", "maven"])
def test_a_missing_or_old_program_comes_with_its_install_command(name, tmp_path, monkeypatch):
    write_script(tmp_path / "postgres", "echo 'postgres (PostgreSQL) 14.9'")
    write_script(tmp_path / "initdb", "")
    write_script(tmp_path / "java", "echo 'openjdk 11.0.2 2019-01-15'")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.delenv("SENDONCE_POSTGRES_BIN", raising=False)
    monkeypatch.setattr(programs, "POSTGRES_FOLDERS", ())
    monkeypatch.setattr(programs, "JAVA_FOLDERS", ())
    with pytest.raises(StackError, match=r"(apt-get|brew) install"):
        getattr(programs, f"find_{name}")()


def test_a_broken_download_is_not_kept_and_concurrent_ones_run_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    write_script(tmp_path / "mvn", "mkdir -p jars/libs; echo connection reset; exit 1")
    with pytest.raises(StackError, match="connection reset"):
        jars.fetch_jars()
    assert not jars.jar_folder().exists()

    write_script(tmp_path / "mvn", f"mkdir -p jars/libs; echo run >> '{tmp_path}/runs'")
    with ThreadPoolExecutor() as pool:
        downloads = [pool.submit(jars.fetch_jars) for _ in range(4)]
    assert all((download.result() / "libs").is_dir() for download in downloads)
    assert (tmp_path / "runs").read_text() == "run\n"
