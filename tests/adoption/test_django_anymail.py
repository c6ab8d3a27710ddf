# ruff: noqa: F401, F811
"""Whatever a message asks of Anymail is honoured, or raises before anything is saved."""

from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta

import pytest
from anymail.backends.base import BasePayload
from anymail.exceptions import AnymailCancelSend
from anymail.message import AnymailMessage, AnymailRecipientStatus, AnymailStatus
from anymail.signals import post_send, pre_send
from django.core.mail import EmailMessage
from django.test import override_settings
from django.utils import timezone
from django.utils.safestring import mark_safe
from django.utils.translation import gettext_lazy

from sendonce.outbox.django import EmailBackend
from tests.adoption.test_django_backend import KIM, PNG, SAM, SHOP, connection, saved
from tests.delivery.conftest import make_worker, records, worker, worker_loop
from tests.outbox.mail import rows

NAMES = {KIM: {"name": "Kim"}, SAM: {"name": "Sam"}}
FIELDS = {"subject": "Hi", "body": "Hello", "from_email": SHOP, "to": [KIM, SAM]}


def message(**changes):
    return AnymailMessage(**FIELDS | changes)


def by_recipient(db):
    return {", ".join(email["to"]): email for email in saved(db)}


def test_each_recipient_gets_a_mail_of_their_own(worker, provider):
    batch = message(
        subject=gettext_lazy("For {{name}}"),
        body="{{ name }} owes %recipient.sum% to {{ shop }}.",
        alternatives=[("<p>{{ name }} {{ shop }}</p>", "text/html")],
        to=[f"Kim <{KIM.upper()}>", SAM],
        bcc=["audit@shop.example"],
        headers={"X-Sendonce-Key": "bill:{{ sum }}", "list-unsubscribe": "<https://s.example>"},
        merge_data={KIM: {"name": "<K> {{ sum }}", "sum": 0}, SAM: {"sum": 2, "unused": []}},
        merge_global_data={"name": gettext_lazy("You"), "shop": mark_safe("<b>S</b>")},
        merge_headers={SAM: {"List-Unsubscribe": "<https://s.example/{{ sum }}>"}},
    )
    assert [batch.send(), batch.send()] == [1, 1]

    worker.run()
    kim, sam = sorted((mail.body for mail in provider.ledger(bodies=True)), key=lambda b: b["to"])
    assert [len(kim["to"]), sam["to"]] == [1, [SAM]]
    assert kim["bcc"] == sam["bcc"] == ["audit@shop.example"]
    assert (kim["subject"], sam["subject"]) == ("For <K> {{ sum }}", "For You")
    assert kim["text"] == "<K> {{ sum }} owes 0 to <b>S</b>."
    assert kim["html"] == "<p>&lt;K&gt; {{ sum }} <b>S</b></p>"
    assert kim["headers"]["list-unsubscribe"] == "<https://s.example>"
    assert sam["headers"]["List-Unsubscribe"] == "<https://s.example/2>"
    assert "list-unsubscribe" not in sam["headers"]


@pytest.mark.parametrize("attribute", BasePayload.batch_attrs)
def test_an_empty_attribute_on_a_plain_message_makes_a_batch(db, attribute):
    plain = EmailMessage("Hi", "Hello", SHOP, [f"{KIM}, {SAM}", KIM])
    setattr(plain, attribute, {})
    assert plain.send() == 1
    assert sorted(email["to"] for email in saved(db)) == [[KIM], [SAM]]


def test_a_message_that_asks_for_nothing_is_one_mail_as_written(db):
    one = message(body="{{ as typed }}", tags=[], metadata={}, merge_data=None, track_opens=None)
    one.track_clicks, one.esp_extra, one.envelope_sender = False, {}, "Orders@shop.example"
    content_id = one.attach_inline_image(PNG, subtype="png")
    one.send()
    [email] = saved(db)
    assert (email["to"], email["text"]) == ([KIM, SAM], "{{ as typed }}")
    assert email["attachments"][0]["content_id"] == content_id
    assert "tags" not in email


def test_template_id_names_a_template(db, worker, provider):
    db.execute("SELECT sendonce.push_template('hi', '{{ name }}', '{{ n + 1 }}', NULL, 't', NULL)")
    fields = {"merge_data": NAMES, "merge_global_data": {"n": 1, "name": gettext_lazy("You")}}
    to = [KIM, SAM, "ana@mail.example"]
    message(subject=None, body=None, to=to, template_id="hi", **fields).send()
    worker.run()
    sent = [(mail.to, mail.subject, mail.body["text"]) for mail in provider.ledger(bodies=True)]
    assert sorted(sent) == [([to[2]], "You", "2"), ([KIM], "Kim", "2"), ([SAM], "Sam", "2")]


def test_send_at_in_each_form(db):
    midnight = datetime(2090, 1, 30, 15, tzinfo=UTC)  # in Tokyo
    naive = datetime.fromisoformat("2090-01-31")
    forms = [midnight, naive, date(2090, 1, 31), midnight.timestamp(), midnight.isoformat()]
    with timezone.override("Asia/Tokyo"):
        EmailBackend().send_messages([message(send_at=form) for form in forms])
    assert [row["send_at"] for row in rows(db, "status")] == [midnight] * len(forms)


def test_send_defaults_lie_under_the_message(db):
    defaults = {
        "bcc": ["audit@shop.example"],
        "extra_headers": {"X-A": "default", "X-B": "default"},
        "merge_data": {KIM: {"name": "Default", "n": 1}, "other@mail.example": {}},
        "merge_global_data": {"n": 2},
        "tags": ["shop"],
        "metadata": {"a": "default", "b": "default"},
    }
    one = message(body="{{name}} {{n}}", headers={"x-b": "own"}, merge_data=NAMES, tags=None)
    one.metadata = {"b": "own"}
    with override_settings(ANYMAIL={"SEND_DEFAULTS": defaults}):
        one.send()
    with (
        override_settings(ANYMAIL_SEND_DEFAULTS={"track_opens": True}),
        pytest.raises(ValueError, match="track_opens"),
    ):
        message().send()

    mails = by_recipient(db)
    assert {to: email["text"] for to, email in mails.items()} == {KIM: "Kim 1", SAM: "Sam 2"}
    assert mails[KIM]["headers"] == {"X-A": "default", "x-b": "own"}
    assert mails[KIM]["bcc"] == ["audit@shop.example"]
    assert mails[KIM]["tags"] == {"a": "default", "b": "own"}


def test_tags_and_metadata_reach_the_provider(worker, provider):
    one = message(tags=["own", "shop"], metadata={"order": 42, "tag_2": "x", "paid": True})
    one.merge_metadata = {KIM: {"order": 43}, SAM: {}, "spare@mail.example": {"order": 44}}
    EmailBackend(send_defaults={"tags": ["shop"]}).send_messages([one])
    worker.run()
    shared = {"tag": "shop", "tag_2": "x", "tag_3": "own", "paid": "true"}
    ids = {to: status.message_id for to, status in one.anymail_status.recipients.items()}
    assert {mail.to[0]: mail.tags for mail in provider.ledger()} == {
        KIM: shared | {"order": "43", "sendonce_id": ids[KIM]},
        SAM: shared | {"order": "42", "sendonce_id": ids[SAM]},
    }


def test_the_status_is_shaped_as_anymails():
    single = EmailMessage("Hi", "Hello", SHOP, ["Kim <Kim@mail.example>"], bcc=[SAM])
    batch = message(to=["Kim@mail.example", SAM], merge_data={})
    for one in (single, batch):
        one.send()
        ids = [str(one.sendonce_ids[0]), str(one.sendonce_ids[-1])]
        statuses = [AnymailRecipientStatus(notification_id, "queued") for notification_id in ids]
        theirs = AnymailStatus()
        theirs.set_recipient_status(dict(zip(["Kim@mail.example", SAM], statuses, strict=True)))
        shapes = [
            vars(status) | {"recipients": {to: vars(of) for to, of in status.recipients.items()}}
            for status in (one.anymail_status, theirs)
        ]
        assert shapes[0] == shapes[1]


@contextmanager
def receiving(signal, receiver):
    signal.connect(receiver)
    yield
    signal.disconnect(receiver)


def test_receivers_change_cancel_and_hear_of_mail(db):
    heard = []

    def before(sender, message, esp_name, **_):
        if message.subject == "Cancel":
            raise AnymailCancelSend
        message.to = ["staging@shop.example"]

    def after(sender, message, status, esp_name, **_):
        heard.append((sender, esp_name, message.subject, status.status))
        if message.subject == "Raise":
            raise KeyError

    with receiving(pre_send, before), receiving(post_send, after):
        assert EmailBackend().send_messages([message(subject="Cancel"), message()]) == 1
        with pytest.raises(KeyError):
            EmailBackend().send_messages([message(subject="Raise"), message()])
    assert [email["to"] for email in saved(db)] == [["staging@shop.example"]] * 3
    assert heard == [(EmailBackend, "sendonce", name, {"queued"}) for name in ("Hi", "Raise", "Hi")]


def test_a_batch_whose_keys_name_other_mail_is_not_counted(db):
    keys = {address: {"X-Sendonce-Key": address} for address in NAMES}
    assert [message(body=body, merge_headers=keys).send() for body in "aab"] == [1, 1, 0]
    assert len(saved(db)) == 2


UNSUPPORTED = {
    "track_opens": True,
    "track_clicks": True,
    "envelope_sender": "bounces@shop.example",
    "esp_extra": {"a": 1},
}
HONOURED = {
    *("tags", "metadata", "send_at", "template_id"),
    *("merge_data", "merge_global_data", "merge_headers", "merge_metadata"),
}
OTHER_SYNTAX = [
    *("{{#if name}}", "{{{name}}}", "{{ params.name }}", "{{var:name}}", "{% if a %}", "*|NAME|*"),
    *("{$name}", "{name}", "-name-", ":name", "%name%", "[name]", "${name}", "%recipient_email%"),
]


def test_anymail_has_no_attribute_that_is_unknown_here():
    assert {name for name, *_ in BasePayload.anymail_message_attrs} == {*UNSUPPORTED, *HONOURED}


def test_what_cannot_be_honoured_is_refused_with_its_batch(db):
    later = datetime.now(UTC) + timedelta(days=3)
    merged = {"merge_data": NAMES}
    refusals = [
        *((f"Anymail's {name}", {name: value}) for name, value in UNSUPPORTED.items()),
        *(("cannot fill", {"body": f"Hi {text},", **merged}) for text in OTHER_SYNTAX),
        ("cannot fill", {"body": "Hi <name>", "merge_global_data": {"<name>": "Kim"}}),
        ("in an address", {"reply_to": ["{{name}}@shop.example"], **merged}),
        ("in an address", {"headers": {"From": "{{name}} <a@shop.example>"}, **merged}),
        ("a file's name", {"attachments": [("{{name}}.txt", "a", "text/plain")], **merged}),
        ("no value", {"subject": "{{name}}", "merge_data": {KIM: NAMES[KIM]}}),
        ("no value", {"body": "{{name}}", "merge_global_data": {"name": None}}),
        ("is a list", {"body": "{{name}}", "merge_global_data": {"name": ["a"]}}),
        ("not in `to`", {"merge_headers": {"kim@mail.exampel": {"X-A": "1"}}}),
        ("not in `to`", {"to": [], "cc": [KIM, SAM], **merged}),
        ("two entries", {"merge_data": NAMES | {KIM.upper(): {}}}),
        ("must be a dict", {"merge_data": {KIM: "Kim"}}),
        ("To header", {"headers": {"To": f"{KIM}, {SAM}"}, **merged}),
        ("tags must be a list", {"tags": "shop"}),
        ("metadata become .* at most 256", {"metadata": {"note": "a" * 257}}),
        ("the template's", {"template_id": "hi"}),
        ("seconds since", {"send_at": later.timestamp() * 1000}),
        ("not both", {"send_at": later, "headers": {"x-sendonce-send-at": later}}),
        ("expire before", {"send_at": later, "headers": {"X-Sendonce-Expires-In": 60}}),
    ]
    for cause, changes in refusals:
        with pytest.raises(ValueError, match=cause):
            EmailBackend(fail_silently=True).send_messages([message(), message(**changes)])
    assert not saved(db)

    with override_settings(ANYMAIL={"IGNORE_UNSUPPORTED_FEATURES": True}):
        assert message(**UNSUPPORTED).send() == 1


def test_a_recipients_own_replace_key_does_not_depend_on_their_place_in_the_batch(db):
    headers = {"X-Sendonce-Replace-Key": "digest:{{ name }}"}
    message(headers=headers, merge_data=NAMES).send()
    message(headers=headers, merge_data=NAMES, to=[SAM]).send()

    db.execute("SET search_path = sendonce")
    found = db.execute("SELECT withdrawal_of(n) FROM notifications AS n ORDER BY ref")
    assert [email["to"] for email in saved(db)] == [[KIM], [SAM], [SAM]]
    assert [row["withdrawal_of"] for row in found] == [None, "replaced", None]


def test_a_merged_message_takes_its_expiry_as_a_timedelta(db):
    message(headers={"X-Sendonce-Expires-In": timedelta(hours=1)}, merge_data=NAMES).send()

    found = db.execute("SELECT expires_at - created_at AS life FROM sendonce.status")
    assert [round(row["life"] / timedelta(minutes=10)) for row in found] == [6, 6]
