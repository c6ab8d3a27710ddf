"""The backend's options, and the steps from Django's messages to saved mail."""

import logging
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend
from django.db import DEFAULT_DB_ALIAS, connections

from ..lazy import resolved
from .anymail import anymail_setting, plain_messages
from .copies import split_recipients
from .files import Files
from .message import email_fields
from .options import OPTIONS, options_of
from .saving import Copy, keyed, save
from .status import announce_sent, may_send, report
from .transaction import deciding_alias

_BACKEND_OPTIONS = {
    "database",
    "independent_databases",
    "attachment_store",
    "send_defaults",
    *OPTIONS,
}

# It only warns: Django can mail errors to the admins, which would come back here.
_log = logging.getLogger(__package__)


class EmailBackend(BaseEmailBackend):
    """Its options come from SENDONCE_OPTIONS, then from MAILERS or `get_connection`."""

    def __init__(self, fail_silently: bool = False, **given: Any) -> None:
        ours = {name: given.pop(name) for name in _BACKEND_OPTIONS & given.keys()}
        super().__init__(**given)
        self.fail_silently = fail_silently
        options = _default_options(given.get("alias")) | ours
        self._database = resolved(options.pop("database", DEFAULT_DB_ALIAS))
        self._independent = _aliases(resolved(options.pop("independent_databases", ())))
        self._store = options.pop("attachment_store", None)
        self._send_defaults = {
            **(anymail_setting("SEND_DEFAULTS") or {}),
            **(options.pop("send_defaults", None) or {}),
        }
        self._options = options

    def send_messages(self, email_messages: Iterable[EmailMessage]) -> int:
        """Save all or none. Return how many will reach somebody, repeats of a key included."""
        messages = [one for one in email_messages if may_send(type(self), one) and one.recipients()]
        if not messages:
            return 0
        files = Files(self._store)
        copies = [self._copies(message, files) for message in messages]
        families = keyed(copies)
        alias = deciding_alias(self._database, self._independent)
        try:
            save(alias, families, files)
        except Exception as error:
            if not self.fail_silently:
                raise
            _log.warning("%d messages were not saved: %s", len(messages), type(error).__name__)
            return 0
        count = sum(map(report, messages, copies))
        announce_sent(type(self), messages)
        return count

    def _copies(self, message: EmailMessage, files: Files) -> list[Copy]:
        copies = []
        plains = plain_messages(message, self._send_defaults)
        for plain, added in plains:
            templated = "template" in added
            options, reader = options_of(plain, self._options, templated=templated)
            fields = email_fields(plain, templated=templated) | added | reader
            shares = split_recipients(fields)
            attachments = files.placed(fields["attachments"], len(plains) * len(shares))
            for share in shares:
                email = fields | share.fields | {"attachments": attachments or None}
                copies.append(Copy(email, options, is_mistyped=share.is_mistyped))
        return copies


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
    if "replace_key" in defaults or "replace_key" in of_mailer:
        raise ImproperlyConfigured(
            "With a replace_key in the settings, each mail would withdraw all others. "
            "Give each message an X-Sendonce-Replace-Key header."
        )
    return defaults
