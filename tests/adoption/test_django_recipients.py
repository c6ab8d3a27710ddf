# ruff: noqa: F401, F811
"""However many recipients a message has, each gets it once, and nobody sees a hidden one."""

import random
from collections import Counter
from datetime import UTC, datetime
from email import message_from_bytes
from email.utils import getaddresses

import pytest
from django.db import transaction

from sendonce.outbox.django.copies import split_recipients
from tests.adoption.test_django_backend import KIM, SAM, connection, message, saved
from tests.delivery.conftest import make_worker, records, worker, worker_loop

KEY = {"X-Sendonce-Key": "notice"}


def people(name, count):
    return [f"{name}{number}@mail.example" for number in range(count)]


def shown(mail, header):
    return [address for _, address in getaddresses(mail.get_all(header, [])) if address]


def test_any_mix_is_shared_out_within_the_limit():
    chance = random.Random(18)
    for _ in range(200):
        sizes = {field: chance.choice([0, 1, 2, 49, 50, 51, 120]) for field in ("to", "cc", "bcc")}
        given = {field: people(field, size) for field, size in sizes.items()}
        everyone = [address for addresses in given.values() for address in addresses]
        repeats = [f"Again <{one.upper()}>" for one in (given["to"] + given["cc"])[:2]]
        shares = split_recipients(given | {"bcc": given["bcc"] + repeats})

        reached = []
        for fields in (share.fields for share in shares):
            own = [one for field in given for one in fields[field] or () if one not in repeats]
            visible = fields["to"] + (fields["cc"] or [])
            assert fields["to"]
            assert len(own) <= 50
            assert len(own) == 1 or not set(visible) & set(given["bcc"])
            assert fields.get("shown_to", fields["to"]) == given["to"]
            assert (fields.get("shown_cc", fields["cc"]) or []) == given["cc"]
            reached += own
        assert Counter(reached) == Counter(everyone)


@pytest.mark.parametrize("kind", ["ses", "resend"])
def test_everyone_gets_it_once_and_mime_shows_all_the_same(make_worker, stand_ins, kind):
    mixes = {
        "hidden": {"to": [KIM], "cc": [SAM], "bcc": people("bcc", 60)},
        "shown": {"to": people("to", 55), "cc": people("cc", 50), "bcc": [KIM]},
        "only bcc": {"to": [], "cc": [], "bcc": [KIM, SAM]},
        "only cc": {"to": [], "cc": [KIM], "bcc": [SAM]},
    }
    assert [message(subject=name, **mix).send() for name, mix in mixes.items()] == [1] * 4
    make_worker(providers={"main": stand_ins.table(kind)}).run()

    reached = Counter()
    for accepted in stand_ins[kind].ledger(bodies=True):
        mix = mixes[accepted.subject]
        if kind == "ses":
            mail = message_from_bytes(accepted.body["mime"].encode())
            assert (shown(mail, "To"), shown(mail, "Cc")) == (mix["to"], mix["cc"])
            assert not any(address in accepted.body["mime"] for address in mix["bcc"])
        elif len(accepted.recipients) > 1:
            assert not {*accepted.to, *accepted.body.get("cc", ())} & set(mix["bcc"])
        reached.update((accepted.subject, address) for address in accepted.recipients)
    wanted = [(name, one) for name, mix in mixes.items() for field in mix.values() for one in field]
    assert reached == Counter(wanted)


def test_a_key_covers_every_copy(db, worker, provider):
    hidden, merged = people("bcc", 60), {"merge_data": {}}
    for name, field, fields in [
        ("many", "bcc", {"to": [KIM]}),
        ("only bcc" * 32, "bcc", {"to": []}),
        ("merge", "to", merged),
    ]:

        def send(recipients, name=name, field=field, fields=fields):
            one = message(subject=name[:8], headers={"X-Sendonce-Key": name})
            vars(one).update(fields | {field: recipients})
            return one.send(), one.sendonce_ids

        first, count = send(hidden), len(saved(db))
        assert first[0] == 1
        assert send(hidden[::-1]) == first
        for changed in (hidden[1:], hidden[:1] + hidden[40:], [*hidden, "zoe@mail.example"]):
            assert send(changed)[0] == 0
        assert len(saved(db)) == count

    worker.run()
    ledger = provider.ledger(bodies=True)
    reached = Counter((mail.subject, address) for mail in ledger for address in mail.recipients)
    wanted = [(name, one) for name in ("many", "only bcc", "merge") for one in hidden]
    assert reached == Counter([("many", KIM), *wanted])
    assert all(mail.to == [KIM] or mail.recipients == mail.to[:1] for mail in ledger)


def test_a_repeat_saves_nothing_where_its_content_cannot_be_compared(db, connection):
    assert message(to=[], bcc=[KIM], headers=KEY).send() == 1
    with transaction.atomic():
        connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert message(to=[], bcc=["ana@mail.example", KIM], headers=KEY).send() == 0
    assert [email["to"] for email in saved(db)] == [[KIM]]


def test_mail_that_nobody_will_get_is_saved_but_not_counted(records, worker, provider):
    late = {"X-Sendonce-Expires-At": datetime(2020, 1, 1, tzinfo=UTC)}
    typo, expired = message(to=["kim@@mail"]), message(headers=late)
    partly = message(to=["kim@@mail"], cc=[SAM], bcc=["ana@", "ana@mail", "ana@mail.example"])
    assert [one.send() for one in (typo, expired, partly)] == [0, 0, 1]
    assert [one.anymail_status.status for one in (typo, expired)] == [{"invalid"}, {"failed"}]
    assert {to: one.status for to, one in partly.anymail_status.recipients.items()} == {
        "kim@@mail": "invalid",
        "ana@": "invalid",
        SAM: "queued",
        "ana@mail": "queued",  # SMTP would take it.
        "ana@mail.example": "queued",
    }

    worker.run()
    assert records.states() == {"accepted": 1, "quarantined": 3, "expired": 1}
    assert [mail.recipients for mail in provider.ledger()] == [[SAM, "ana@mail.example"]]
