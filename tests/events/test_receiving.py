"""The verifier and the manual's Django receiver, given what a standard library has signed."""

import json
import re
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from django.conf import settings as django_settings
from django.core.exceptions import ImproperlyConfigured
from django.test import RequestFactory, override_settings
from standardwebhooks import Webhook

from bench.event_endpoint import SECRET
from sendonce.outbox.events import InvalidSignature, verify_event
from tests.adoption.recipes import run

MANUAL = (Path(__file__).parents[2] / "docs" / "reference" / "events.md").read_text()
WITH_DJANGO, _ = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
OTHER_SECRET = "whsec_" + "A" * 32
MAIL = uuid.UUID(int=7)
BODY = json.dumps(
    {
        "version": 1,
        "type": "delivery.reported",
        "id": str(MAIL),
        "tenant": "acme",
        "state": "accepted",
        "reason": None,
        "in_doubt": False,
        "delivery": "bounced",
        "correlation_id": None,
        "time": "2030-01-31T09:00:00.000000Z",
        "recipients": [{"recipient": "cc.0", "status": "bounced", "reason": None}],
        "from_a_later_release": 1,
    }
).encode()
PRINTED = f"delivery.reported {MAIL} accepted\n"


def signed(secret=SECRET, minutes_ago=0):
    at = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    return {
        "Webhook-Id": "event-1",
        "Webhook-Timestamp": str(int(at.timestamp())),
        "Webhook-Signature": Webhook(secret).sign("event-1", at, BODY.decode()),
    }


def test_only_a_fresh_unchanged_event_under_one_of_the_secrets_is_read():
    event = verify_event(BODY, signed(), [OTHER_SECRET, f" {SECRET}\n"])
    assert (event.event_id, event.id, event.recipients[0].recipient) == ("event-1", MAIL, "cc.0")
    for body, headers in (
        (BODY + b" ", signed()),
        (BODY, signed(OTHER_SECRET)),
        (BODY, signed(minutes_ago=6)),
        (BODY, {}),
    ):
        with pytest.raises(InvalidSignature):
            verify_event(body, headers, SECRET)


def test_the_django_example(capsys):
    if not django_settings.configured:
        django_settings.configure()
    page = run(WITH_DJANGO)
    view = page.urlpatterns[0].callback

    def answer(secret):
        request = RequestFactory().post("/", BODY, "application/json", headers=signed(secret))
        return view(request).status_code

    with pytest.raises(ImproperlyConfigured, match="SENDONCE_EVENTS_SECRET"):
        answer(SECRET)
    with override_settings(SENDONCE_EVENTS_SECRET=SECRET):
        assert (answer(SECRET), answer(OTHER_SECRET)) == (204, 401)
    page.status_event.disconnect(page.on_mail_event)
    assert capsys.readouterr().out == PRINTED
    assert view.csrf_exempt
