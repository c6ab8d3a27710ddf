"""Faults of one worker, or of its way to the database."""

import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import urlsplit

import psycopg
from psycopg import sql

from bench import delaying_proxy
from sendonce.sandbox.stack.processes import Process, free_port, wait_until
from sendonce.store.queries import named_queries

from .. import cut_off
from ..callback import start_callback
from ..endings import ACCEPTED, Finding, quarantined
from ..stage import BAD_ADDRESS, Stage
from ..workers import WORKERS

_QUERIES = named_queries(cut_off.__file__, "faults")
# Two such steps end a lease.
_CLOCK_STEP = 20
_PROXIED = "proxied"


def deadly_mail(stage: Stage) -> None:
    """Whichever worker asks for this mail's access is killed, and started again at once."""
    restarting = threading.Lock()

    def kill(number: int) -> None:
        with restarting:
            stage.workers.processes[number].kill()
            stage.workers.processes[number].start()

    # A restart must not overlap the end of the trial.
    stage.cleanup.callback(restarting.acquire)
    for number in range(WORKERS):
        stage.workers.launch(**start_callback(stage, harm=partial(kill, number)))
    stage.send(1, quarantined("workers_lost"), at=1, access={"user": 1})
    stage.clock_step = _CLOCK_STEP


def unreachable_pod(stage: Stage) -> None:
    """One of the workers cannot connect to the provider."""
    port = urlsplit(stage.provider.url).port
    stage.workers.launch([sys.executable, "-P", cut_off.__file__, str(port)])

    def has_failed() -> Finding:
        failures = stage.results_with("reason", "connect_failed")
        return Finding(f"{failures:,} failed connections", failures > 0)

    stage.checks.append(has_failed)
    stage.clock_step = _CLOCK_STEP


def unstorable_result(stage: Stage) -> None:
    """The statement that stores one mail's reply always fails. A lookup then proves it sent."""
    stage.workers.start()
    # Later, so that its result is stored together with the good tenant's.
    send_at = datetime.now(UTC) + timedelta(seconds=1)
    stage.send(1, ACCEPTED, send_at=send_at.isoformat())
    mail = stage.run.value(_QUERIES["only_mail"])
    stage.run.db.execute(sql.SQL(_QUERIES["refuse_result"]).format(mail=mail))

    def was_refused() -> Finding:
        refusals = stage.run.value(_QUERIES["refusals"])
        return Finding(f"{refusals:,} failed statements", refusals > 0)

    stage.checks.append(was_refused)
    stage.clock_step = _CLOCK_STEP


def dropped_claim(stage: Stage) -> None:
    """A worker's connections drop while its claim waits for a lock. Postgres goes on with it."""
    url = stage.run.installation.database_url
    target, port = urlsplit(url).port, free_port()
    proxy = Process(
        "The proxy", [sys.executable, delaying_proxy.__file__, f"{port}", f"{target}", "0"]
    )
    stage.cleanup.callback(proxy.start().kill)
    proxy.wait_ready(proxy.log_text)
    proxied_url = url.replace(f":{target}/", f":{port}/")
    stage.workers.launch(database_url=f"{proxied_url}?application_name={_PROXIED}")
    dropped = threading.Event()

    def drop() -> None:
        with psycopg.connect(url) as holder, suppress(TimeoutError):
            holder.execute(_QUERIES["hold_claims"])
            waits = partial(stage.run.value, _QUERIES["waits_for_a_lock"], name=_PROXIED)
            wait_until(waits, "a claim", timeout=1)
            proxy.kill()
            proxy.start()
            # The worker is to look for its claim before that commits.
            time.sleep(0.25)
            dropped.set()

    def left_no_doubt() -> Finding:
        # The provider answered every request. Over SMTP, each of these would need a person.
        doubts = stage.results_with("outcome", "unknown")
        text = f"{doubts:,} put in doubt" if dropped.is_set() else "no claim waited"
        return Finding(text, dropped.is_set() and not doubts)

    stage.events.append((2, drop))
    stage.checks.append(left_no_doubt)
    stage.clock_step = _CLOCK_STEP


def rotated_key(stage: Stage) -> None:
    """One worker gets a new key while mail is in doubt under the old one, which the other has."""
    count, new_key = 8, "re_rotated"
    stage.provider.configure(api_keys=[stage.provider.api_key, new_key], key_scope="api_key")
    stage.provider.inject("accept_then_drop", times=count, recipient=BAD_ADDRESS)
    # The repeats fall due inside the window.
    stage.send(count, ACCEPTED, policy=stage.policy("--backoff", "8s"))
    stage.workers.start()
    with suppress(TimeoutError):
        wait_until(lambda: stage.provider.accepted_count() == count, "the doubt", timeout=3)
    stage.workers.retire(stage.workers.processes[0])
    stage.workers.start(providers__main__api_key=new_key)
    stage.clock_step = _CLOCK_STEP


CASES = (deadly_mail, unreachable_pod, unstorable_result, dropped_claim, rotated_key)
