"""The application's own records in a campaign, which the checker takes at their word."""

import json

import httpx
import pytest

from bench.chaos.event_endpoint import EventEndpoint
from bench.chaos.load import void_commits
from sendonce.outbox.signatures import signed_headers, signing_key
from sendonce.sandbox.checker import announcement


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
