"""A Django email backend that saves mail in the current transaction, for a worker to send."""

import logging
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend
from django.db import DEFAULT_DB_ALIAS, connections, transaction

from .django_anymail import plain_messages, send_defaults
from .django_message import emails_of
from .django_options import OPTIONS, options_of
from .django_transaction import deciding_alias
from .enqueuing import MAX_BYTES_PER_CALL, Receipt, enqueue_many
from .message import MAX_EMAIL_BYTES
from .notification import Notification

# So many always fit in one call, keys and options included.
_PER_CALL = MAX_BYTES_PER_CALL // MAX_EMAIL_BYTES - 1
_BACKEND_OPTIONS = {"database", "independent_databases", "send_defaults", *OPTIONS}

# It only warns: Django can mail errors to the admins, which would come back here.
_log = logging.getLogger(__name__)


class EmailBackend(BaseEmailBackend):
    """Its options come from SENDONCE_OPTIONS, then from MAILERS or `get_connection`."""

    def __init__(self, fail_silently: bool = False, **given: Any) -> None:
        ours = {name: given.pop(name) for name in _BACKEND_OPTIONS & given.keys()}
        super().__init__(**given)
        self.fail_silently = fail_silently
        self._options = _default_options(given.get("alias")) | ours
        self._database = self._options.pop("database", DEFAULT_DB_ALIAS)
        self._independent = _aliases(self._options.pop("independent_databases", ()))
        self._send_defaults = send_defaults() | (self._options.pop("send_defaults", None) or {})

    def send_messages(self, email_messages: Iterable[EmailMessage]) -> int:
        """Save all or none. Return how many are saved, now or earlier under the same key."""
        messages = [message for message in email_messages if message.recipients()]
        copies = [self._notifications(message) for message in messages]
        notifications = [notification for group in copies for notification in group]
        if not notifications:
            return 0
        _refuse_shared_keys(notifications)
        alias = deciding_alias(self._database, self._independent)
        try:
            receipts = _save(alias, notifications)
        except Exception as error:
            if not self.fail_silently:
                raise
            _log.warning("%d messages were not saved: %s", len(messages), type(error).__name__)
            return 0
        for earlier in (receipt.id for receipt in receipts if receipt.conflict):
            _log.warning("A message was not saved: its key names the different mail %s", earlier)
        owners = [number for number, group in enumerate(copies) for _ in group]
        unsaved = {owner for owner, one in zip(owners, receipts, strict=True) if one.conflict}
        return len(messages) - len(unsaved)

    def _notifications(self, message: EmailMessage) -> list[Notification]:
        return [
            Notification.model_validate(
                {"key": str(uuid4()), **options_of(plain, self._options), "email": email}
            )
            for plain, template, data in plain_messages(message, self._send_defaults)
            for email in emails_of(plain, template, data)
        ]


def _save(alias: str, notifications: list[Notification]) -> list[Receipt]:
    receipts: list[Receipt] = []
    # A savepoint even without fail_silently: the password-reset form swallows errors itself.
    with transaction.Atomic(alias, savepoint=True, durable=False):
        for start in range(0, len(notifications), _PER_CALL):
            receipts += enqueue_many(connections[alias], notifications[start : start + _PER_CALL])
    return receipts


def _aliases(given: Any) -> set[str]:
    aliases = {given} if isinstance(given, str) else set(given)
    if unknown := aliases - set(connections):
        raise ImproperlyConfigured(
            f"independent_databases names {', '.join(sorted(unknown))}, which is not in DATABASES."
        )
    return aliases


def _default_options(mailer: str | None) -> dict[str, Any]:
    defaults = dict(getattr(settings, "SENDONCE_OPTIONS", {}))
    if unknown := defaults.keys() - _BACKEND_OPTIONS:
        raise ImproperlyConfigured(f"SENDONCE_OPTIONS has no option {', '.join(sorted(unknown))}.")
    of_mailer = settings.MAILERS.get(mailer, {}).get("OPTIONS", {}) if mailer else {}
    if "key" in defaults or "key" in of_mailer:
        raise ImproperlyConfigured(
            "With a key in the settings, only one mail would ever be sent. "
            "Give each message an X-Sendonce-Key header."
        )
    return defaults


def _refuse_shared_keys(notifications: list[Notification]) -> None:
    if len({(one.tenant or "default", one.key) for one in notifications}) < len(notifications):
        raise ValueError(
            "A key names one mail, but here several messages share one, or the copies of a "
            "batch or of a message that has only bcc. Give each its own X-Sendonce-Key header, "
            "which in a batch goes in merge_headers, or give no key."
        )
