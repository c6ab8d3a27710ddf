"""docs/how-to/common-mail.md. Its invitation is sent in tests/delivery/test_invitations.py."""

from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import psycopg

from sendonce.outbox import Email, cancel_group
from tests.adoption.recipes import blocks, run

PAGE = "docs/how-to/common-mail.md"
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def email_with(text, to="kim@mail.example"):
    return Email(sender="a@shop.example", to=to, subject="Hello", text=text)


def test_only_the_newest_reset_goes_out_and_only_three_an_hour(sendonce, app):
    [command] = blocks(PAGE, "sh")
    assert command.endswith("set reset --from urgent --recipient-limit 3 --per 1h\n")
    sendonce.add_policy("reset", based_on="urgent", recipient_limit=3, per=HOUR)
    page, numbers = run(*blocks(PAGE, section="Password reset")), count(1)

    for clicks in (2, 1, 1, 1):
        for _ in range(clicks):
            link = SimpleNamespace(id=next(numbers), user_id=42, expires_at=sendonce.now() + HOUR)
            with app.transaction():
                if not page.send_reset(app, link, email_with(f"link {link.id}")):
                    raise psycopg.Rollback
        sendonce.deliver()

    assert [mail.text for mail in sendonce.inbox] == ["link 2", "link 3", "link 4"]
    assert len(sendonce.enqueued()) == 4


def test_a_reminder_follows_its_booking(sendonce, app):
    page = run(*blocks(PAGE, section="Reminder"))
    earlier, later, cancelled = (
        SimpleNamespace(id=name, start=sendonce.now() + 5 * DAY) for name in "abc"
    )
    for booking in (earlier, later, cancelled):
        page.on_booked(app, booking, email_with(booking.id))
    assert sendonce.deliver() == []

    earlier.start -= 3 * DAY
    later.start += 3 * DAY
    page.on_moved(app, earlier)
    page.on_moved(app, later)
    page.on_cancelled(app, cancelled)

    for days, reminded in ((1, ["a"]), (5, []), (1, ["b"])):
        sendonce.advance_clock(days * DAY)
        assert [mail.text for mail in sendonce.deliver()] == reminded


def test_a_notice_is_safe_to_repeat_and_can_be_stopped(sendonce, app):
    page = run(*blocks(PAGE, section="Notice to everyone"))

    def notify(*addresses):
        page.notify(app, {to: email_with("New terms", to) for to in addresses})

    notify("kim@", "a@mail.example")
    assert len(sendonce.deliver(allow_dead_letters=True)) == 1
    notify("a@mail.example", "b@mail.example")
    assert [mail.recipients for mail in sendonce.deliver()] == [["b@mail.example"]]

    notify("c@mail.example")
    assert cancel_group(app, group_name="terms").matched
    notify("d@mail.example")
    assert sendonce.deliver() == []
