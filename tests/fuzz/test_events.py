"""Damaged events and envelopes, from the request to the rows that they leave."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from sendonce.consumers.providers.ses.events import read_events
from sendonce.consumers.reports import as_reports
from sendonce.consumers.witness import as_json
from tests.fuzz.mutations import (
    DAMAGED_TEXTS,
    ODD_VALUES,
    TOO_DEEP,
    AsText,
    bodies,
    examples,
    mutated,
    odd_headers,
    written,
)
from tests.fuzz.scripted import reply
from tests.fuzz.served import assert_nothing_private_in
from tests.fuzz.webhooks import PROVIDERS, samples, signed
from tests.providers.test_ses_events import CERTIFICATE, TOPIC

each_kind = pytest.mark.parametrize("kind", PROVIDERS)
_numbers = itertools.count()


@pytest.fixture(scope="module")
def server(serve):
    return serve(PROVIDERS | {"main": PROVIDERS["resend"]})


@pytest.fixture(scope="module")
def new_mail(records):
    """In a tenant of its own, so that no bounce suppresses it."""
    return lambda: records.enqueue(tenant=f"tenant-{next(_numbers)}")


@pytest.fixture(scope="module")
def post(server, network):
    def status(kind, headers, body):
        network.answer(reply(200, CERTIFICATE))
        return server.request("POST", f"/webhooks/{kind}", headers, written(body)).status_code

    return status


@pytest.fixture(scope="module")
def poll(server, network, runner, db):
    """Hands these messages to SES's queue reader, and stores its events as a worker does."""
    providers = server.settings.providers
    queue = providers["ses"].open_event_queue()

    async def store(events):
        reports = as_json(as_reports(events, "ses", providers))
        db.execute("CALL sendonce.receive_events(%s::json)", [reports])

    def receive(messages):
        network.answer(reply(200, {"Messages": messages}), reply(200, {}))
        with capture_logs() as logs:
            runner.run(queue.poll(store))
        assert_nothing_private_in(logs)
        assert len(network.requests) == 2, "The messages were not deleted."

    yield receive
    runner.run(queue.close())


def queued(mail, place=0, is_raw=False):
    event = AsText(samples("ses", mail)[place])
    body = event if is_raw else AsText(TopicArn=TOPIC, MessageId=mail, Message=event)
    return {"MessageId": mail, "ReceiptHandle": "handle", "Body": body}


@each_kind
@examples(30)
@given(data=st.data())
def test_a_signed_event_is_stored_or_left_out(post, new_mail, records, kind, data):
    mail = new_mail()
    content = data.draw(st.sampled_from(samples(kind, mail)).flatmap(bodies))
    status = post(kind, *signed(kind, content))

    # Mailgun's signature is in the body, and is lost with it.
    assert status == 200 or (kind, status) == ("mailgun", 401)
    assert_nothing_private_in(records.timeline(mail))


@each_kind
@examples(20)
@given(data=st.data())
def test_no_damage_gets_a_forged_event_through(post, kind, data):
    content = written(samples(kind, "11111111-1111-8111-8111-111111111111")[0])
    headers, body = signed(kind, content, is_forged=True)
    if headers:
        headers |= data.draw(odd_headers(*headers))
    else:
        body = data.draw(mutated(body))
    assert post(kind, headers, body) == 401


@examples(30)
@given(data=st.data())
def test_one_bad_event_in_sendgrids_array_loses_no_other(post, new_mail, records, data):
    first, odd, last = (new_mail() for _ in range(3))
    sample = data.draw(st.sampled_from(samples("sendgrid", odd)))
    events = [samples("sendgrid", first)[0], data.draw(mutated(sample, ODD_VALUES))]
    content = b",".join(map(written, [*events, samples("sendgrid", last)[0]]))

    assert post("sendgrid", *signed("sendgrid", content)) == 200
    assert [records.status(mail)["delivery"] for mail in (first, last)] == ["bounced"] * 2


@examples(30)
@given(data=st.data())
def test_one_bad_message_in_the_queue_loses_no_other(poll, new_mail, records, data):
    first, odd, last = (new_mail() for _ in range(3))
    sample = queued(odd, data.draw(st.integers(0, 2)), is_raw=data.draw(st.booleans()))
    poll([queued(first), data.draw(mutated(sample, ODD_VALUES)), queued(last, is_raw=True)])

    assert [records.status(mail)["delivery"] for mail in (first, last)] == ["bounced"] * 2
    assert_nothing_private_in(records.timeline(odd))


@each_kind
def test_a_bounce_counts_whatever_the_mail_server_said(post, new_mail, records, kind):
    for words in ("550 No such user", *DAMAGED_TEXTS):
        mail = new_mail()
        assert post(kind, *signed(kind, written(samples(kind, mail, words)[0]))) == 200
        assert records.status(mail)["delivery"] == "bounced", words


def test_a_deeply_nested_signature_is_refused(post):
    headers, body = signed("mailgun", b"{}")
    for name in body["signature"]:
        block = body["signature"] | {name: TOO_DEEP[0]}
        assert post("mailgun", headers, body | {"signature": block}) == 401


def test_bounces_without_an_id_of_their_own_are_no_repeats_of_each_other(new_mail):
    bounce = samples("ses", new_mail())[0]
    bounce["bounce"]["bouncedRecipients"] *= 2
    assert [event.webhook_id for event in read_events(None, bounce)] == [None, None]
