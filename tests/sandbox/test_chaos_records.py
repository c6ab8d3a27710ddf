"""A campaign's own records: those that the checker takes at their word, and those it leaves."""

import gzip
import json
from types import SimpleNamespace

import httpx
import psycopg
import pytest

from bench.chaos import evidence
from bench.chaos.event_endpoint import EventEndpoint
from bench.chaos.load import void_commits
from sendonce.outbox.signatures import signed_headers, signing_key
from sendonce.sandbox.checker import Application, announcement, check
from sendonce.sandbox.timing import Terms


def test_only_a_commit_that_is_gone_from_a_failovers_span_is_void():
    committed_at = {"before": 9, "gone": 11, "kept": 11, "after": 14}
    assert void_commits(committed_at, {"kept"}, [(10, 12)]) == {"gone"}
    assert void_commits(committed_at, set(), []) == set()


def test_the_endpoint_counts_each_verified_event_once_and_none_while_it_is_down():
    with EventEndpoint() as endpoint, httpx.Client(trust_env=False) as client:

        def post(event_id, key=None, timeout=10):
            body = json.dumps({"id": "a", "type": "message.closed", "state": "failed"}).encode()
            headers = signed_headers(
                key or signing_key(endpoint.settings["secret"]), event_id, body
            )
            url = endpoint.settings["url"]
            return client.post(url, content=body, headers=headers, timeout=timeout).status_code

        assert [post("1"), post("1"), post("2", key=b"forged")] == [204, 204, 401]
        endpoint.fail("503")
        assert post("3") == 503
        endpoint.fail("hang")
        with pytest.raises(httpx.TimeoutException):
            post("4", timeout=0.05)
        endpoint.fail("refuse")
        with pytest.raises(httpx.TransportError):
            post("5")
        endpoint.recover()
        assert post("6") == 204
    assert endpoint.taken == {announcement("a", "message.closed", "failed"): 2}


def test_a_broken_promise_and_a_failed_judge_leave_their_evidence(
    installation, records, provider, tmp_path
):
    [mail] = records.enqueue_many(1)
    installation.start_worker()
    records.wait_for_states(accepted=1)
    url, terms = installation.database_url, Terms(cancelled_at={mail: 0})
    application = Application({mail}, set())
    providers = SimpleNamespace(stand_ins={"resend": provider}, copies=lambda _: provider.copies())

    verdict = check(application, url, provider, terms=terms)
    with psycopg.connect(url) as connection:
        evidence.keep_broken_promises(verdict, terms, providers, connection, tmp_path)
    stale = json.loads((tmp_path / "stale.json").read_text())
    assert stale["ids"] == [mail]
    assert "attempt.started" in [event for _, event, _ in stale["mails"][mail]["timeline"]]
    assert [one["resend"] for one in stale["mails"][mail]["at_providers"]] == [
        "accepted",
        "request",
    ]

    evidence.keep_records({"application": application, "terms": terms}, providers, url, tmp_path)
    for name in ("application", "terms", "ledger-resend", "requests-resend"):
        assert mail in (tmp_path / f"{name}.json").read_text()
    for name in ("status", "history"):
        assert mail in gzip.decompress((tmp_path / f"{name}.csv.gz").read_bytes()).decode()
