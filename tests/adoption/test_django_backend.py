"""What the Django backend saves, what it refuses, and what it does to the caller's transaction."""

import base64
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from email.message import MIMEPart
from email.mime.image import MIMEImage
from email.mime.multipart import MIMEMultipart

import django
import pytest
from django.core import mail
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage, EmailMultiAlternatives
from django.db import DatabaseError, connections, transaction
from django.test import override_settings
from django.utils.safestring import mark_safe
from django.utils.translation import gettext_lazy

from sendonce.outbox.django import EmailBackend
from tests.outbox.django_warnings import attaching_mime_base
from tests.outbox.mail import rows
from tests.outbox.test_drivers import with_django

BACKEND = "sendonce.outbox.django.EmailBackend"
SHOP, KIM, SAM = "Shop <orders@shop.example>", "kim@mail.example", "sam@mail.example"
PNG = b"\x89PNG\r\n\x1a\n\x00\xff"
HAS_MAILERS = django.VERSION >= (6, 1)


def configured(**options):
    if HAS_MAILERS:
        return override_settings(MAILERS={"default": {"BACKEND": BACKEND, "OPTIONS": options}})
    return override_settings(EMAIL_BACKEND=BACKEND, SENDONCE_OPTIONS=options)


@pytest.fixture(autouse=True)
def connection(database_url):
    with with_django(False, database_url) as (connection, _), configured():
        connection.set_autocommit(True)
        yield connection


def message(**changes):
    fields = {"subject": "Hi", "body": "Hello", "from_email": SHOP, "to": [KIM]}
    return EmailMultiAlternatives(**fields | changes)


def saved(db):
    return [row["email"] for row in rows(db, "contents")]


def test_a_rich_message_reaches_the_provider(installation, records, provider):
    logo = MIMEImage(PNG, "png")
    logo["Content-ID"] = "<logo>"
    note = MIMEPart()
    note.set_content("Grüße", charset="latin-1", filename="note.txt")
    rich = message(
        subject=gettext_lazy("Reçu\n"),
        body=gettext_lazy("Hello"),
        cc=[gettext_lazy(SAM), ""],
        bcc=["audit@shop.example"],
        reply_to=["replaced@shop.example"],
        alternatives=[(mark_safe('<img src="cid:logo">'), "text/html")],
        attachments=[("Reçu n°12.pdf", b"%PDF\x00", None), ("a.csv", "é", "text/csv")],
        headers={
            "From": "Help <help@shop.example>",
            "To": f'"Lee, Kim" <{KIM}>',
            "reply-to": "a@shop.example, b@shop.example",
            "X-Order": 42,
            "x-sendonce-KEY": "order:42",
        },
    )
    with attaching_mime_base():
        rich.attach(logo)
    rich.attachments.append(note)
    assert rich.send() == 1
    message(to=["kim@@mail"], headers={"To": "Kim <kim@@mail>"}).send()

    installation.start_worker()
    records.wait_for_states(accepted=1, quarantined=1)
    [body] = [accepted.body for accepted in provider.ledger(bodies=True)]
    assert (body["from"], body["to"]) == ("Help <help@shop.example>", [f'"Lee, Kim" <{KIM}>'])
    assert (body["cc"], body["bcc"]) == ([SAM], ["audit@shop.example"])
    assert body["reply_to"] == ["a@shop.example", "b@shop.example"]
    assert (body["subject"], body["text"]) == ("Reçu", "Hello")
    assert (body["html"], body["headers"]["X-Order"]) == ('<img src="cid:logo">', "42")
    assert "order:42" not in json.dumps(body)
    files = body["attachments"]
    assert [(file["filename"], base64.b64decode(file["content"])) for file in files] == [
        ("Reçu n°12.pdf", b"%PDF\x00"),
        ("a.csv", "é".encode()),
        ("attachment.png", PNG),
        ("note.txt", "Grüße\n".encode("latin-1")),
    ]
    assert files[1]["content_type"] == "text/csv; charset=utf-8"
    assert files[2]["content_id"] == "logo"


def test_an_html_body_and_a_forwarded_message(db):
    html = EmailMessage("Hi", "<p>Hi</p>", SHOP, [KIM])
    html.content_subtype = "html"
    html.attach("old.eml", message(subject="Earlier"), "message/rfc822")
    html.send()
    [email] = saved(db)
    assert (email["html"], email.get("text")) == ("<p>Hi</p>", None)
    assert b"Subject: Earlier" in base64.b64decode(email["attachments"][0]["content"])


def test_mass_mail_gets_a_key_each(db):
    assert mail.send_mass_mail([("Hi", "Hello", SHOP, [KIM])] * 25) == 25
    assert len(saved(db)) == 25


def test_headers_win_over_options(db):
    later = datetime.now(UTC) + timedelta(days=2)
    headers = {"X-Sendonce-Tenant": "other", "X-Sendonce-Expires-At": later.isoformat()}
    with configured(tenant="acme", policy="urgent", expires_in=3600):
        message().send()
        message(headers=headers).send()
    status = {row["tenant"]: row for row in rows(db, "status")}
    assert {row["policy"] for row in status.values()} == {"urgent"}
    assert status["other"]["expires_at"] == later
    assert timedelta(minutes=55) < status["acme"]["expires_at"] - datetime.now(UTC) < timedelta(1)
    assert not any("headers" in email for email in saved(db))


def test_a_key_names_one_mail(db, caplog):
    backend = EmailBackend(key="k")
    with pytest.raises(ValueError, match="A key names one mail"):
        backend.send_messages([message(), message(to=[SAM])])
    counts = [backend.send_messages([one]) for one in (message(), message(), message(to=[SAM]))]
    assert (counts, len(saved(db))) == ([1, 1, 0], 1)
    assert "not saved" in caplog.text
    with configured(key="k"), pytest.raises(ImproperlyConfigured, match="only one mail"):
        message().send()
    with configured(tennant="acme"), pytest.raises(ImproperlyConfigured, match="tennant"):
        message().send()


def test_a_replace_key_covers_each_copy_of_a_message(db):
    crowd = [f"customer{number}@mail.example" for number in range(60)]
    for _ in ("older", "newer"):
        message(bcc=crowd, headers={"X-Sendonce-Replace-Key": "news"}).send()
    query = "SELECT withdrawal_of(n) FROM notifications AS n ORDER BY ref"
    db.execute("SET search_path = sendonce")
    copies = len(saved(db)) // 2
    withdrawals = [row["withdrawal_of"] for row in db.execute(query)]
    assert copies > 1
    assert withdrawals == ["replaced"] * copies + [None] * copies
    with configured(replace_key="k"), pytest.raises(ImproperlyConfigured, match="all others"):
        message().send()


def test_what_cannot_be_carried_is_refused_with_its_batch(db):
    class Signed(EmailMessage):
        def message(self): ...

    class Redirected(EmailMessage):
        def recipients(self):
            return [SAM]

    class Related(EmailMessage):
        def _create_message(self, msg): ...
        def _add_bodies(self, msg): ...

    report = message()
    report.mixed_subtype = "report"
    with attaching_mime_base():
        with_parts = message(attachments=[MIMEMultipart()])
    refusals = {
        "must be text": message(alternatives=[(PNG, "image/png")]),
        "multipart/mixed": with_parts,
        "From holds": message(headers={"From": f"{KIM}, {SAM}"}),
        "Reply-To holds": message(reply_to=["Help desk"]),
        "to holds something": message(to=["kim@my_mail.example"]),
        "spell differently": message(to=["kim@straße.example"]),
        "needs a space": message(headers={"X-Long": "x" * 1000}),
        "look like application/pdf": message(attachments=[("a", b"", "a b/c")]),
        "mixed_subtype": report,
        "in _create_message|in _add_bodies": Related(to=[KIM]),
        "may not set Bcc": message(headers={"Bcc": SAM}),
        "Kye is unknown": message(headers={"X-Sendonce-Kye": "k"}),
        "time zone": message(headers={"X-Sendonce-Send-At": "2030-01-31 09:00"}),
        "seconds": message(headers={"X-Sendonce-Expires-In": "soon"}),
        "its own MIME": Signed(to=[KIM]),
        "gives other addresses": Redirected(to=[KIM]),
    }
    for cause, refused in refusals.items():
        with pytest.raises(ValueError, match=cause):
            EmailBackend(fail_silently=True).send_messages([message(), refused])
    assert not saved(db)


def test_a_failure_leaves_the_transaction_usable(db):
    batch = [*[message()] * 20, message(headers={"X-Sendonce-Policy": "nope"})]
    with transaction.atomic():
        assert EmailBackend(fail_silently=True).send_messages(batch) == 0
        with pytest.raises(DatabaseError, match="policy is unknown"):
            EmailBackend().send_messages(batch)
        message().send()
        assert not saved(db)
    assert len(saved(db)) == 1


def test_the_database_option_picks_the_transaction(db, connection):
    connections["mail"] = other = connection.copy("mail")
    with configured(database="mail"), transaction.atomic(using="mail"):
        assert message().send() == 1
        transaction.set_rollback(True, using="mail")
    other.close()
    del connections["mail"]
    assert not saved(db)


ON_PSYCOPG2 = """
import json, sys
sys.modules["psycopg"] = None  # Django prefers it.
from django.conf import settings
settings.configure(DATABASES={"default": json.loads(sys.argv[1])})
from django.core.mail import EmailMessage
from django.db import connection, transaction
from sendonce.outbox.django import EmailBackend

def send(subject, **options):
    message = EmailMessage(subject, "", "orders@shop.example", ["kim@mail.example"])
    return EmailBackend(**options).send_messages([message])

with transaction.atomic():
    assert send("Refused", policy="nope", fail_silently=True) == 0
    assert send("100% kept") == 1
    with transaction.atomic():
        assert send("Rolled back") == 1
        transaction.set_rollback(True)
assert connection.Database.__name__ == "psycopg2"
"""


def test_on_psycopg2(db, connection):
    database = json.dumps(connection.settings_dict)
    subprocess.run([sys.executable, "-c", ON_PSYCOPG2, database], check=True)
    assert [email["subject"] for email in saved(db)] == ["100% kept"]
