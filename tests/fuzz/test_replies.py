"""Damaged replies of each HTTP API, to one mail and to a batch."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendonce.consumers.providers.contract import Outcome
from tests.fuzz.mutations import DAMAGED_TEXTS, KIM, TOO_DEEP, bodies, examples, odd_headers
from tests.fuzz.results import NOT_SENT, assert_fit_for_the_record
from tests.fuzz.scripted import TABLES, reply
from tests.providers.mail import message

MAIL = message()
MEMBERS = [message(f"00000000-0000-8000-8000-{n:012}", to=[f"{n}{KIM}"]) for n in range(3)]
PROSE = f"Invalid 'To' address: {KIM}"
SKIPPED = f"Message OK, but will not deliver to these inactive addresses: {KIM}."
LIMITED = "Domain a is not allowed to send, try again after Fri, 01 Jan 2100 00:00:00 UTC"

# For each kind: an acceptance, refusals, and the answer to a check.
SAMPLES = {
    "resend": [
        (200, {"id": "m-1"}),
        (422, {"statusCode": 422, "name": "validation_error", "message": PROSE}),
        (200, {"data": [{"id": "domain"}]}),
    ],
    "postmark": [
        (200, {"ErrorCode": 0, "MessageID": "m-1", "Message": SKIPPED, "To": KIM}),
        (422, {"ErrorCode": 11, "Errors": {"To": [{"ErrorCode": 300, "Message": PROSE}]}}),
        (422, {"ErrorCode": 406, "Message": PROSE}),
        (200, {"MessageStreamType": "Transactional", "ArchivedAt": None}),
    ],
    "sendgrid": [
        (202, {}),
        (400, {"errors": [{"message": PROSE, "field": "from.email"}]}),
        (200, {"scopes": ["mail.send"]}),
    ],
    "mailgun": [
        (200, {"id": "<20300131090000.1a2b@mg.shop.example>", "message": "Queued."}),
        (400, {"message": PROSE}),
        (429, {"message": LIMITED}),
    ],
    "ses": [
        (200, {"MessageId": "m-1"}),
        (400, {"__type": "com.amazon#MessageRejected", "message": PROSE}),
        (200, {"SendingEnabled": True}),
    ],
}
STATUSES = (200, 204, 302, 400, 401, 403, 409, 413, 422, 429, 500, 503, 999)
HEADERS = ("retry-after", "date", "x-ratelimit-reset", "x-message-id", "x-amzn-errortype")
ID_FIELDS = {"resend": "id", "mailgun": "id", "postmark": "MessageID", "ses": "MessageId"}


def postmarks(number, **changes):
    sent = {"ErrorCode": 0, "MessageID": f"m-{number}", "To": f"{number}{KIM}", "Message": "OK"}
    return sent | changes


BATCHES = {
    "resend": {"data": [{"id": "m-0"}, {"id": "m-2"}], "errors": [{"index": 1, "message": PROSE}]},
    "postmark": [postmarks(0), {"ErrorCode": 406, "Message": PROSE}, postmarks(2)],
}


def count_ids(kind, answer):
    if kind == "sendgrid":
        return int(bool(answer.headers.get("x-message-id")))
    return len(re.findall(rb'"%s"\s*:\s*"[^"]' % ID_FIELDS[kind].encode(), answer.body))


def count_refusals(answer):
    """Those that a body states in so many words, whatever the status."""
    return len(re.findall(rb'"ErrorCode"\s*:\s*-?[1-9]|"index"\s*:\s*\d', answer.body))


def send_batch(adapter):
    return adapter.run(adapter.provider.send_batch("key", MEMBERS, 10))


def outcomes(results):
    return [result.outcome for result in results]


@pytest.mark.parametrize("kind", TABLES)
@examples(60)
@given(data=st.data())
def test_a_verdict_on_one_mail_has_grounds(adapters, network, db, kind, data):
    usual_status, sample = data.draw(st.sampled_from(SAMPLES[kind]))
    status = data.draw(st.just(usual_status) | st.sampled_from(STATUSES))
    answer = reply(status, data.draw(bodies(sample)), data.draw(odd_headers(*HEADERS)))
    network.answer(answer)
    result, checked = adapters[kind].send(MAIL), adapters[kind].check()

    if result.outcome is Outcome.ACCEPTED:
        assert answer.is_success
        assert count_ids(kind, answer)
    if result.outcome in NOT_SENT:
        assert 400 <= status < 500 or count_refusals(answer)
    assert_fit_for_the_record(db, *filter(None, [result, checked]))


@pytest.mark.parametrize("kind", BATCHES)
@examples(100)
@given(data=st.data())
def test_a_batch_has_no_more_verdicts_than_its_reply(adapters, network, db, kind, data):
    answer = reply(200, data.draw(bodies(BATCHES[kind])))
    network.answer(answer)
    results = send_batch(adapters[kind])

    assert len(results) == len(MEMBERS)
    assert outcomes(results).count(Outcome.ACCEPTED) <= count_ids(kind, answer)
    assert sum(outcome in NOT_SENT for outcome in outcomes(results)) <= count_refusals(answer)
    assert_fit_for_the_record(db, *results)


def test_the_samples_are_read_as_meant(adapters, network):
    for kind, (acceptance, refusal, *_) in SAMPLES.items():
        network.answer(reply(*acceptance, {"x-message-id": "m-1"}), reply(*refusal))
        assert outcomes(adapters[kind].send(MAIL) for _ in range(2)) == ["accepted", "permanent"]
    for kind, sample in BATCHES.items():
        network.answer(reply(200, sample))
        assert outcomes(send_batch(adapters[kind])) == ["accepted", "permanent", "accepted"]


def test_damaged_words_about_one_member_leave_no_other_in_doubt(adapters, network):
    for words in DAMAGED_TEXTS:
        network.answer(
            reply(200, [postmarks(0), {"ErrorCode": 406, "Message": words}, postmarks(2)])
        )
        assert outcomes(send_batch(adapters["postmark"])) == ["accepted", "permanent", "accepted"]


def test_a_code_that_is_no_number_proves_no_refusal(adapters, network):
    for code in ("0", "OK", True, [0]):
        network.answer(reply(200, [postmarks(0), postmarks(1, ErrorCode=code), postmarks(2)]))
        assert outcomes(send_batch(adapters["postmark"])) == ["accepted", "unknown", "accepted"]


def test_a_skipped_address_has_no_control_character(adapters, network):
    network.answer(reply(200, postmarks(0, Message=f"OK, but inactive addresses: {KIM}\0")))
    assert adapters["postmark"].send(MAIL).refused == (KIM,)


def test_a_deeply_nested_message_counts_as_none(adapters, network):
    deep = TOO_DEEP[0]
    network.answer(reply(429, {"message": deep, "Message": deep, "errors": [{"message": deep}]}))
    assert {adapter.send(MAIL).outcome for adapter in adapters.values()} == {"throttled"}


def test_the_session_token_that_aws_quotes_is_not_kept(adapters, network):
    words = "No match.\n\nThe Canonical String should have been\n'x-amz-security-token:dummy-token'"
    network.answer(reply(403, {"__type": "InvalidSignatureException", "message": words}))
    assert adapters["ses"].send(MAIL).note == "HTTP 403 InvalidSignature No match."
