"""The manual's invitation, from enqueue to each provider's ledger and inbox."""

from datetime import UTC, datetime

import httpx
import pytest
from icalendar import Calendar

from bench.stand_ins import HTTP_KINDS
from tests.adoption.recipes import blocks, run

[EXAMPLE] = blocks("docs/how-to/common-mail.md", section="Invitation")
STEPS = [
    ("REQUEST", 6, "Invitation"),
    ("REQUEST", 7, "Updated invitation"),
    ("CANCEL", 7, "Cancellation"),
]


@pytest.mark.parametrize("kind", HTTP_KINDS)
def test_invite_update_and_cancel_beside_mail_in_a_batch(db, records, make_worker, stand_ins, kind):
    page = run(EXAMPLE)
    for sequence, (method, day, _) in enumerate(STEPS):
        start = datetime(2030, 5, day, 9, tzinfo=UTC)
        page.tell_guest(db, "fitting-42@shop.example", sequence, start, method)
    records.enqueue_many(2)
    batches = {"batch_size": 100} if kind in ("resend", "postmark") else {}
    make_worker(providers={"main": stand_ins.table(kind, **batches)}).run()

    stand_in = stand_ins[kind]
    sizes = sorted(len(request.notification_ids) for request in stand_in.requests())
    assert sizes == {"resend": [1, 1, 1, 2], "postmark": [5]}.get(kind, [1] * 5)
    arrived = {}
    for row in stand_in.ledger(bodies=True):
        assert records.status(row.notification_id)["attempts"] == 1
        if part := row.body.get("calendar"):
            calendar = Calendar.from_ical(part["text"])
            arrived[calendar.events[0]["sequence"]] = row.id, part, calendar
    assert sorted(arrived) == [0, 1, 2]

    with httpx.Client(base_url=stand_in.url, trust_env=False) as inbox:
        for sequence, (method, day, heading) in enumerate(STEPS):
            mail_id, part, calendar = arrived[sequence]
            [event] = calendar.events
            assert (calendar["method"], event.start.day) == (method, day)
            assert (event["uid"], event["summary"]) == (
                "fitting-42@shop.example",
                "Fitting at the café",
            )
            assert part["method"] == (None if (kind, method) == ("sendgrid", "CANCEL") else method)
            page = inbox.get(f"/inbox/{mail_id}").text
            assert f"<h2>{heading}</h2>" in page
            assert "<dd>Fitting at the café</dd>" in page
            assert f"<dd>2030-05-0{day} 09:00 UTC</dd>" in page
