from datetime import date
from decimal import Decimal

import pytest

from sendonce.outbox import Email, enqueue
from sendonce.store.errors import OperatorError


def test_data_keeps_its_types_in_assertions_and_in_the_inbox(sendonce, app):
    sendonce.push_template("receipt", subject="{{ due.year }}", text="{{ count * price }}")
    data = {"count": 2, "price": Decimal("19.90"), "due": date(2030, 1, 31)}
    email = Email(sender="a@shop.example", to="kim@mail.example", template="receipt", data=data)
    enqueue(app, key="k", email=email)

    assert sendonce.assert_enqueued(data=data).email.data == data
    sendonce.assert_enqueued(data={"count": 2, "price": "19.90", "due": "2030-01-31"})
    sendonce.assert_not_enqueued(data=data | {"price": Decimal("19.91")})
    [mail] = sendonce.deliver()
    assert (mail.subject, mail.text) == ("2030", "39.80")


def test_one_delivery_sends_all_mail_of_a_slow_template(sendonce, app):
    loop = "{% for a in range(500) %}{% for b in range(20000) %}{% endfor %}{% endfor %}Done"
    sendonce.push_template("report", subject="Hi", text=loop)
    email = Email(sender="a@shop.example", to="kim@mail.example", template="report")
    for number in range(12):
        enqueue(app, key=f"k{number}", email=email)
    assert [mail.text for mail in sendonce.deliver()] == ["Done"] * 12


def test_a_template_that_a_push_would_refuse_is_refused(sendonce):
    with pytest.raises(OperatorError, match="put a space after it"):
        sendonce.push_template("receipt", subject="Hi", text="Order {#42} {# a note #}")
