import os
import re
import signal
import subprocess

import httpx
import psutil
import pytest

from sendonce.sandbox.demo import run
from sendonce.sandbox.demo.traffic import take_order
from sendonce.sandbox.installation import SENDONCE
from sendonce.sandbox.stack.processes import wait_until

FAULTS = ("lost", "duplicated", "regrouped", "sent though rolled back", "stuck", "unexplained")
CLEAN_COUNT = "".join(f"    ok 0 {fault}\n" for fault in FAULTS)


@pytest.fixture
def start_demo(tmp_path):
    demos = []

    def start(*options, **variables):
        demo = subprocess.Popen(
            [*SENDONCE, "demo", *options],
            env=os.environ | variables,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        demos.append(demo)
        return demo

    yield start
    for demo in demos:
        with demo:
            demo.kill()


def read_until(demo, words):
    """The output so far, and every process that the demo runs at that moment."""
    output = ""
    for line in demo.stdout:
        output += line
        if words in line:
            return output, psutil.Process(demo.pid).children(recursive=True)
    pytest.fail(f"The demo never said {words!r}:\n{output}")


def finish(demo, processes):
    output = demo.stdout.read()
    demo.wait()
    assert processes
    wait_until(lambda: not any(map(psutil.Process.is_running, processes)), "its processes to end")
    return output


def test_without_kafka_it_needs_no_java(start_demo, tmp_path):
    demo = start_demo("--no-kafka", PATH=str(tmp_path), JAVA_HOME="")
    output, processes = read_until(demo, "1/7")
    # The stack also finds a Java that is off PATH, so look at what runs.
    assert "java" not in {process.name() for process in processes if process.is_running()}
    output += finish(demo, processes)

    assert demo.returncode == 0, output
    assert "It came by the sweep." in output
    assert CLEAN_COUNT in output
    assert "\x1b" not in output
    assert max(map(len, output.splitlines())) <= 80


def test_with_kafka_mail_comes_by_the_stream(start_demo):
    demo = start_demo()
    output, processes = read_until(demo, "1/7")
    output += finish(demo, processes)

    assert demo.returncode == 0, output
    assert "It came by the stream." in output
    assert "unknown (lease_expired), then accepted" in output
    assert "sendonce dlq list --topic" in output
    assert CLEAN_COUNT in output


def test_ctrl_c_leaves_nothing_running(start_demo):
    demo = start_demo("--no-kafka")
    _, processes = read_until(demo, "4/7")
    os.killpg(demo.pid, signal.SIGINT)
    output = finish(demo, processes)

    assert demo.returncode == 130
    assert "Interrupted" in output
    assert "Traceback" not in output


def test_keep_leaves_the_inbox_and_the_console_up_until_ctrl_c(monkeypatch, capsys):
    def look_around(shop, provider, count):
        [receipt] = re.findall(r"receipt is (\S+)\.", take_order(shop, provider, count))
        # Or the next order could share a batch with one that fails, and wait for its retry.
        wait_until(
            lambda: any(receipt in one.notification_ids for one in provider.requests()), "a request"
        )
        if count < 4:
            return
        printed = dict(re.findall(r"(?m)^(Inbox|Console|Token) +(\S+)$", capsys.readouterr().out))
        with httpx.Client(trust_env=False, follow_redirects=True) as client:
            wait_until(lambda: "bounced+3@" in client.get(printed["Inbox"]).text, "live mail")
            assert client.get(printed["Console"]).url.path == "/console/sign-in"
        assert printed["Token"].startswith("sendonce_")
        wait_until(lambda: provider.webhook_counts()["acknowledged"], "a webhook to be taken")
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "SCENES", [])
    monkeypatch.setattr(run, "SECONDS_BETWEEN_ORDERS", 0)
    monkeypatch.setattr(run, "take_order", look_around)
    assert run.run_demo(kafka=False, keep=True) is True


def test_a_mail_missing_from_the_ledger_fails_the_demo(monkeypatch, capsys):
    def forget_a_mail(stage):
        stage.wait_for_state("accepted", *stage.shop.pay(stage.shop.place()))
        stage.provider.reset()

    monkeypatch.setattr(run, "SCENES", [("The provider forgets a mail", forget_a_mail)])
    assert run.run_demo(kafka=False) is False
    assert "FAIL 1 lost\n    ok 0 duplicated" in capsys.readouterr().out
