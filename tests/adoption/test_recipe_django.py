"""The example in docs/how-to/django.md."""

from types import SimpleNamespace

from django.db import transaction
from django.test import override_settings

from tests.adoption.recipes import blocks, run
from tests.adoption.test_django_backend import BACKEND, KIM, SHOP, configured
from tests.outbox.test_drivers import with_django


def test_a_receipt_commits_with_its_order_and_goes_once(sendonce, sendonce_database_url):
    order = SimpleNamespace(id=42, customer=KIM, save=lambda: None)
    with (
        with_django(False, sendonce_database_url) as (connection, _),
        configured(),
        override_settings(DEFAULT_FROM_EMAIL=SHOP),
    ):
        connection.set_autocommit(True)
        page = run(*blocks("docs/how-to/django.md")[:3])
        assert page.EMAIL_BACKEND == page.MAILERS["default"]["BACKEND"] == BACKEND
        with transaction.atomic():
            page.pay(order)
            transaction.set_rollback(True)
        sendonce.assert_not_enqueued()
        page.pay(order)
        page.pay(order)

    sendonce.assert_enqueued(key="order:42:receipt")
    [mail] = sendonce.deliver()
    assert mail.recipients == [KIM]
