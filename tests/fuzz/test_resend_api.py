"""Damaged requests to Resend's API as our server offers it."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendonce.operations.decision import Decision
from sendonce.operations.tokens import Scope, Token, create_token
from tests.fuzz.mutations import KIM, ODD_VALUES, bodies, examples, mutated, odd_headers, written
from tests.fuzz.scripted import TABLES
from tests.fuzz.served import assert_nothing_private_in
from tests.records import EMAIL

FILES = [
    {"filename": "a.pdf", "content": "JVBERg==", "content_type": "application/pdf"},
    {"filename": "b.png", "content": {"type": "Buffer", "data": [1, 2]}, "content_id": "logo"},
]
RICH = EMAIL | {
    "cc": "Lee <lee@mail.example>",
    "reply_to": [KIM],
    "html": "<p>Thank you.",
    "headers": {"X-Order": "42"},
    "tags": [{"name": "order", "value": "42"}],
    "attachments": FILES,
    "scheduled_at": "in 1 hour",
}
PERMISSIVE = {"x-batch-validation": "permissive"}
TIME_WORDS = (
    *("in", "1", "0", "1.5", "9" * 20, "٣", "an", "s", "hours", "weeks", "and", "from now", "at"),
    *("today", "sunday", "9am", "0pm", "24:00", "02:30", "utc", "et", "../x", "asia/tokyo", "\0"),
)
TIMES = st.lists(st.sampled_from(TIME_WORDS), max_size=5).map(" ".join)
_numbers = itertools.count()


@pytest.fixture(scope="module")
def api(serve, db):
    server = serve({"main": TABLES["resend"]})
    secret = create_token(db, Token("fuzz", "tenant", "shop", tuple(Scope)), Decision("tester"))

    def request(method, path, body=b"", headers=None, **options):
        login = {"authorization": f"Bearer {secret}", "idempotency-key": f"k-{next(_numbers)}"}
        answer = server.request(method, path, login | (headers or {}), body, **options)
        if answer.is_error:
            assert answer.json().keys() == {"statusCode", "name", "message"}
        return answer

    return request


@pytest.fixture(scope="module")
def stored(db):
    return lambda: db.execute("SELECT count(*) FROM sendonce.notifications").fetchone()["count"]


@examples(100)
@given(body=bodies(RICH))
def test_an_email_is_refused_or_else_stored_and_readable(api, stored, records, body):
    before = stored()
    answer = api("POST", "/emails", body)

    assert stored() - before == answer.is_success
    if answer.is_success:
        assert api("GET", f"/emails/{answer.json()['id']}").is_success
        assert_nothing_private_in(records.timeline(answer.json()["id"]))


@examples(50)
@given(odd=mutated(RICH, ODD_VALUES), is_permissive=st.booleans())
def test_a_batch_stores_what_its_answer_says(api, stored, odd, is_permissive):
    before, headers = stored(), PERMISSIVE if is_permissive else None
    answer = api("POST", "/emails/batch", written([EMAIL, odd, EMAIL]), headers)

    count = len(answer.json().get("data", []))
    assert stored() - before == count
    # A body that is no JSON to us, for its depth or its bytes, is refused as a whole.
    if is_permissive and answer.status_code != 400:
        assert ([error["index"] for error in answer.json()["errors"]], count) in (([1], 2), ([], 3))
    else:
        assert count in (0, 3)


@examples(40)
@given(
    body=bodies({"scheduled_at": "in 1 day"}) | TIMES.map(lambda at: written({"scheduled_at": at}))
)
def test_a_refused_time_changes_nothing(api, body):
    path = "/emails/" + api("POST", "/emails", written(EMAIL)).json()["id"]
    answer = api("PATCH", path, body)
    assert (api("GET", path).json()["scheduled_at"] is not None) == answer.is_success


@examples(30)
@given(
    headers=odd_headers("authorization", "idempotency-key", "traceparent", *PERMISSIVE),
    query=odd_headers("limit", "after", "before", "\0"),
)
def test_odd_headers_and_queries_get_an_answer_in_resends_form(api, stored, headers, query):
    before = stored()
    answer = api("POST", "/emails/batch", written([EMAIL]), headers)
    assert stored() - before <= answer.is_success
    assert api("GET", "/emails", params=query).status_code in (200, 422)


def test_the_sample_is_taken(api):
    assert api("POST", "/emails", written(RICH)).is_success
    assert api("POST", "/emails/batch", written([RICH]), PERMISSIVE).json()["errors"] == []


def test_half_a_character_fails_only_its_own_mail_of_a_batch(api):
    for odd in ({"\ud83d": 1}, {"to": "\ud83d"}, {"headers": {"\ud83d": "a"}}):
        answer = api("POST", "/emails/batch", written([EMAIL, EMAIL | odd]), PERMISSIVE).json()
        assert (len(answer["data"]), answer["errors"][0]["index"]) == (1, 1)
