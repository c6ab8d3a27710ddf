import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import resend
import uvloop

from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.stack.processes import wait_until
from tests.providers.mail import EMAIL, ID, attachment, message
from tests.providers.wire import send_to


@pytest.fixture(scope="module")
def running():
    with SandboxProvider(api_keys=("re_sandbox", "re_second")) as provider:
        yield provider


@pytest.fixture
def sandbox(running):
    running.reset()
    return running


@pytest.fixture
def post(sandbox):
    with httpx.Client(base_url=sandbox.url, trust_env=False) as client:

        def post(key="k", api_key="re_sandbox", timeout=10, **changes):
            headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
            if key is not None:
                headers["Idempotency-Key"] = key
            return client.post("/emails", json=EMAIL | changes, headers=headers, timeout=timeout)

        yield post


def refusal(response):
    return response.status_code, response.json()["name"]


def test_the_official_sdk(sandbox, monkeypatch):
    monkeypatch.setattr(resend, "api_url", sandbox.url)
    monkeypatch.setattr(resend, "api_key", sandbox.api_key)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    mail = EMAIL | {"to": "kim@mail.example", "attachments": [attachment(content=[1, 2, 3])]}
    ids = {resend.Emails.send(mail, {"idempotency_key": "k"})["id"] for _ in range(2)}
    assert [row.id for row in sandbox.ledger()] == list(ids)
    sandbox.inject("rate_limit")
    with pytest.raises(resend.exceptions.RateLimitError):
        resend.Emails.send(mail)


def test_a_named_fault_is_reported_once_a_request_has_met_it(sandbox, post):
    sandbox.inject("server_error", name="met")
    sandbox.inject("server_error", recipient="nobody@mail.example", name="unmet")
    assert sandbox.strikes() == {}
    assert post().status_code == 500
    assert sandbox.strikes().keys() == {"met"}


def test_the_ledger_and_the_request_log(sandbox):
    before = time.time()
    mail = message(to=['Lee, Kim "K" <kim@mail.example>'], attachments=[attachment()])
    results = [uvloop.run(send_to(sandbox.url, mail)) for _ in range(2)]
    with SandboxProvider.at(sandbox.url) as same:
        [row], (first, second) = same.ledger(bodies=True), same.requests()
        assert same.api_key == sandbox.api_key
    assert {result.provider_message_id for result in results} == {row.id}
    assert (row.notification_id, row.idempotency_key) == (ID, ID)
    assert (row.sender, row.to) == ("orders@shop.example", ["kim@mail.example"])
    assert (row.subject, row.body["text"]) == ("Your receipt", "Thank you.")
    assert before <= row.at == first.at <= second.at <= time.time()
    assert (first.status, second.status, first.digest) == (200, 200, second.digest)
    assert sandbox.ledger()[0].body is None


def test_old_bodies_make_room_and_their_rows_stay(sandbox, post):
    sandbox.configure(max_body_bytes=2500)
    for key in "abc":
        post(key, text="x" * 1000)
    assert [row.body is not None for row in sandbox.ledger(bodies=True)] == [False, True, True]


def test_identical_mail_under_other_keys_or_none_goes_out_each_time(sandbox, post):
    assert len({post(key).json()["id"] for key in ("a", "b", None, None)}) == 4
    assert sandbox.accepted_count() == 4


def test_a_key_holds_its_body_for_24_hours(sandbox, post):
    first = post().json()
    sandbox.advance_clock(24 * 3600 - 300)
    assert post().json() == first
    assert refusal(post(subject="Another")) == (409, "invalid_idempotent_request")
    sandbox.advance_clock(300)
    assert post().json() != first
    assert sandbox.accepted_count() == 2


def test_key_length(post):
    assert post("k" * 256).status_code == 200
    assert refusal(post("k" * 257)) == refusal(post("")) == (400, "invalid_idempotency_key")


def test_a_client_that_leaves_is_accepted_and_its_key_is_busy_meanwhile(sandbox, post):
    sandbox.configure(latency=60)
    with pytest.raises(httpx.ReadTimeout):
        post(timeout=0.2)
    [row] = wait_until(sandbox.ledger, "the mail")
    sandbox.configure(latency=0)
    assert refusal(post()) == (409, "concurrent_idempotent_requests")
    sandbox.advance_clock(60)
    assert post().json() == {"id": row.id}


def test_a_repeat_straight_after_the_reply_is_a_replay(sandbox, post):
    sandbox.configure(latency=0.02)
    assert [post().status_code for _ in range(3)] == [200] * 3


@pytest.mark.parametrize(("store_errors", "second"), [(False, 200), (True, 500)])
def test_errors_stored_under_the_key_or_not(sandbox, post, store_errors, second):
    sandbox.configure(store_errors=store_errors)
    sandbox.inject("server_error")
    assert [post().status_code, post().status_code] == [500, second]


@pytest.mark.parametrize(("key_scope", "accepted"), [("team", 1), ("api_key", 2)])
def test_key_scope(sandbox, post, key_scope, accepted):
    sandbox.configure(key_scope=key_scope)
    post()
    post(api_key="re_second")
    assert sandbox.accepted_count() == accepted


def test_authentication(sandbox, post):
    sandbox.configure(api_keys=["re_new"])
    assert refusal(post(api_key=None)) == (401, "missing_api_key")
    assert refusal(post(api_key="re_sandbox")) == (401, "validation_error")
    assert refusal(post(api_key="malformed")) == (400, "validation_error")
    assert post(api_key="re_new").status_code == 200


@pytest.mark.parametrize(
    "changes",
    [
        {"from": None},
        {"from": "Northwind, Ltd. <a@shop.example>"},
        {"to": ["zoë@shop.example"]},
        {"to": [f"p{number}@mail.example" for number in range(51)]},
        {"to": ["kim@example.com"]},
        {"cc": [7]},
        {"subject": "One\nTwo"},
        {"text": None},
        {"headers": {"X-Count": 1}},
        {"tags": [{"name": "key", "value": "order:42"}]},
        {"attachments": [{"filename": "a.pdf"}]},
    ],
)
def test_validation(sandbox, post, changes):
    sandbox.configure(refuse_example_domains=True)
    assert (post(**changes).status_code, sandbox.accepted_count()) == (422, 0)


def test_no_sliding_second_exceeds_the_rate(sandbox, post):
    sandbox.configure(rate=3)
    assert post(None).headers["ratelimit-remaining"] == "2"
    refused = next(reply for _ in range(50) if (reply := post(None)).status_code != 200)
    assert refusal(refused) == (429, "rate_limit_exceeded")
    assert (refused.headers["retry-after"], refused.headers["ratelimit-limit"]) == ("1", "3")
    wait_until(lambda: post(None).status_code == 200, "room in the next second")
    times = [row.at for row in sandbox.ledger()]
    assert times[3] - times[0] > 0.9


@pytest.mark.parametrize(
    ("fault", "outcome", "reason", "accepted"),
    [
        ("accept_then_drop", "unknown", "connection_lost", 1),
        ("accept_then_hang", "unknown", "timeout", 1),
        ("no_id", "unknown", "no_message_id", 1),
        ("hang", "unknown", "timeout", 0),
        ("html_503", "unknown", "server_error", 0),
        ("empty_502", "unknown", "server_error", 0),
        ("server_error", "unknown", "server_error", 0),
        ("concurrent_409", "unknown", "concurrent_request", 0),
        ("conflict_409", "unknown", "payload_conflict", 0),
        ("rate_limit", "throttled", "rate_limited", 0),
        ("daily_quota", "blocked", "daily_quota", 0),
        ("monthly_quota", "blocked", "monthly_quota", 0),
        ("bad_key", "blocked", "bad_api_key", 0),
        ("unverified_domain", "blocked", "unverified_domain", 0),
        ("invalid", "permanent", "invalid_message", 0),
    ],
)
def test_each_fault_and_the_retry_after_it(sandbox, fault, outcome, reason, accepted):
    sandbox.inject(fault)
    result = uvloop.run(send_to(sandbox.url, timeout=0.5 if reason == "timeout" else 10))
    assert (result.outcome, result.reason, sandbox.accepted_count()) == (outcome, reason, accepted)
    retry = uvloop.run(send_to(sandbox.url))
    assert [row.id for row in sandbox.ledger()] == [retry.provider_message_id]


@pytest.mark.parametrize("end", [SandboxProvider.release, SandboxProvider.clear_faults])
def test_a_released_hang_gives_its_reply(sandbox, post, end):
    sandbox.inject("accept_then_hang")
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(post)
        [row] = wait_until(sandbox.ledger, "the mail")
        assert sandbox.requests()[0].status is None
        end(sandbox)
        assert reply.result().json() == {"id": row.id}


@pytest.mark.parametrize(
    ("only", "matching"),
    [
        ({"recipient": "Bo@mail.example"}, {"bcc": ["Bo <bo@mail.example>"]}),
        ({"sender_domain": "Other.example"}, {"from": "a@other.example"}),
        ({"key": "k"}, {}),
    ],
)
def test_a_fault_meets_only_what_it_names(sandbox, post, only, matching):
    sandbox.inject("rate_limit", times=2, retry_after=7, **only)
    assert post("unrelated").status_code == 200
    waits = [post(**matching).headers.get("retry-after") for _ in range(3)]
    assert waits == ["7", "7", None]


def test_a_recipient_has_a_latency_of_its_own(sandbox, post):
    sandbox.configure(latencies={"slow@mail.example": 60})
    with pytest.raises(httpx.ReadTimeout):
        post(to=["slow@mail.example"], timeout=0.5)
    assert post("other").status_code == 200
    sandbox.configure(latencies={})
    assert refusal(post(to=["slow@mail.example"])) == (409, "concurrent_idempotent_requests")


def test_an_outage_meets_mail_and_lookups(sandbox, post):
    def statuses():
        headers = {"Authorization": "Bearer re_sandbox"}
        lookup = httpx.get(f"{sandbox.url}/domains", headers=headers, trust_env=False)
        return post().status_code, lookup.status_code

    sandbox.configure(outage=True)
    assert (statuses(), sandbox.accepted_count()) == ((503, 503), 0)
    sandbox.configure(outage=False)
    assert statuses() == (200, 200)


def test_a_probability_repeats_from_its_seed_until_cleared(sandbox, post):
    def statuses():
        return [post(None).status_code for _ in range(20)]

    runs = []
    for _ in range(2):
        sandbox.inject("html_503", times=None, probability=0.5, seed=3)
        runs.append(statuses())
        sandbox.clear_faults()
    assert runs[0] == runs[1]
    assert (set(runs[0]), set(statuses())) == ({200, 503}, {200})


def test_mistakes_in_steering_are_named(sandbox):
    with pytest.raises(ValueError, match="accept_then_drop"):
        sandbox.inject("drop")
    with pytest.raises(ValueError, match="latncy"):
        sandbox.configure(latncy=1)
