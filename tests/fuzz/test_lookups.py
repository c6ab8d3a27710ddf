"""Damaged answers to a lookup."""

from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendonce.consumers.providers.contract import RequestFailed, Sought
from tests.fuzz.mutations import DAMAGED_TEXTS, KIM, AsText, bodies, examples
from tests.fuzz.results import assert_plain_id
from tests.fuzz.scripted import TABLES, reply
from tests.providers.adapters import Adapter
from tests.providers.lookups import proofs_of
from tests.providers.mail import ID

MOMENT = "2030-01-31T09:00:00Z"
STRANGER = "11111111-1111-8111-8111-111111111111"
NEVER_SENT = "22222222-2222-8222-8222-222222222222"
SOUGHT = [Sought(one, datetime.fromisoformat(MOMENT), [KIM]) for one in (ID, NEVER_SENT)]
KINDS = ("resend", "postmark", "sendgrid", "mailgun")


def pages(kind, carried_id, subject=ID):
    """About one mail. Anybody's mail can quote our ID in its subject or another tag."""
    tags = {"sendonce_id": carried_id, "order": ID}
    if kind == "resend":
        entry = {"id": "m-1", "created_at": MOMENT, "to": [KIM], "subject": subject}
        listed = [{"name": name, "value": value} for name, value in tags.items()]
        return [{"data": [entry], "has_more": False}, {"id": "m-1", "tags": listed}]
    if kind == "postmark":
        return [{"Messages": [{"MessageID": "m-1", "Metadata": tags, "Subject": subject}]}]
    if kind == "sendgrid":
        entry = {"sg_message_id": "m-1.a", "sg_message_id_created_at": MOMENT, "to_email": KIM}
        return [{"messages": [entry | {"subject": subject}]}, {"custom_args": tags}]
    headers = {"message-id": "20300131090000.1a2b@mg.shop.example", "subject": subject}
    item = {"event": "accepted", "user-variables": AsText(tags), "message": {"headers": headers}}
    return [{"items": [item], "pagination": {"next": "token"}}]


@pytest.fixture(scope="module")
def look_up(runner, network):
    def proofs(kind, answers):
        network.answer(*(reply(200, answer) for answer in answers))
        adapter = Adapter(runner, TABLES[kind])  # A new one, as SendGrid's remembers its proofs.
        with suppress(RequestFailed):
            return proofs_of(adapter, SOUGHT)
        return []

    return proofs


@pytest.mark.parametrize("kind", KINDS)
@examples(60)
@given(data=st.data())
def test_nothing_is_proved_without_our_id(look_up, network, kind, data):
    carried_id = data.draw(st.sampled_from([ID, STRANGER]))
    answers = pages(kind, carried_id)
    place = data.draw(st.sampled_from(range(len(answers))))
    answers[place] = data.draw(bodies(answers[place]))
    proofs = look_up(kind, answers)

    assert [proof.id for proof in proofs] in ([], [ID] * (carried_id == ID))
    for proof in proofs:
        assert_plain_id(proof.provider_message_id)
    assert len(network.requests) < 10


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_subject_hides_no_proof(look_up, kind):
    for subject in ("Your receipt", *DAMAGED_TEXTS):
        assert [proof.id for proof in look_up(kind, pages(kind, ID, subject))] == [ID]
