"""Tells the caller what became of a message: by its IDs, and by Anymail's status and signals."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from ..mailboxes import bare_address
from .saving import Copy

_ESP_NAME = "sendonce"

_log = logging.getLogger(__package__)
_collecting: ContextVar[tuple[list[UUID], ...]] = ContextVar("notification_ids", default=())


@dataclass(frozen=True)
class RecipientStatus:
    message_id: str | None
    status: str


@dataclass
class Status:
    """Has the attributes of Anymail's AnymailStatus."""

    message_id: str | set[str | None] | None = None
    status: set[str] | None = None
    recipients: dict[str, RecipientStatus] = field(default_factory=dict, repr=False)
    esp_response: None = None


@contextmanager
def notification_ids() -> Iterator[list[UUID]]:
    """Collect the IDs of the mail that is saved inside the block, as by `send_mail`."""
    ids: list[UUID] = []
    token = _collecting.set((*_collecting.get(), ids))
    try:
        yield ids
    finally:
        _collecting.reset(token)


def may_send(backend: type, message: Any) -> bool:
    """Clear the message's status, and let Anymail's pre_send receivers change or cancel it."""
    message.anymail_status, message.sendonce_ids = Status(), []
    # Only a program that has loaded Anymail can have receivers.
    if signals := sys.modules.get("anymail.signals"):
        from anymail.exceptions import AnymailCancelSend

        try:
            signals.pre_send.send(backend, message=message, esp_name=_ESP_NAME)
        except AnymailCancelSend:
            return False
    return True


def report(message: Any, copies: list[Copy]) -> bool:
    """Give the message its status and IDs. Return whether it counts as sent."""
    recipients: dict[str, RecipientStatus] = {}
    for copy in copies:
        status, email = _status(copy), copy.notification.email
        for entry in (*email.to, *(email.cc or ()), *(email.bcc or ())):
            recipients.setdefault(bare_address(entry), status)
    ids = {one.message_id for one in recipients.values()}
    statuses = {one.status for one in recipients.values()}
    message.anymail_status = Status(ids.pop() if len(ids) == 1 else ids, statuses, recipients)

    message.sendonce_ids = [copy.receipt.id for copy in copies if not copy.receipt.conflict]
    for collected in _collecting.get():
        collected.extend(message.sendonce_ids)
    conflicts = {copy.receipt.id for copy in copies if copy.receipt.conflict}
    for earlier in conflicts:
        _log.warning("A message was not saved: its key names the different mail %s", earlier)
    return "queued" in statuses and not conflicts


def announce_sent(backend: type, messages: list[Any]) -> None:
    """Every post_send receiver hears of every message, and only then is an error raised."""
    if signals := sys.modules.get("anymail.signals"):
        responses = [
            response
            for message in messages
            for _, response in signals.post_send.send_robust(
                backend, message=message, status=message.anymail_status, esp_name=_ESP_NAME
            )
        ]
        for response in responses:
            if isinstance(response, Exception):
                raise response


def _status(copy: Copy) -> RecipientStatus:
    receipt, expires_at = copy.receipt, copy.notification.expires_at
    if receipt.conflict:
        return RecipientStatus(None, "failed")
    if copy.is_mistyped:
        _log.warning("The mail %s will not be sent: its address is mistyped", receipt.id)
        return RecipientStatus(str(receipt.id), "invalid")
    if receipt.created and expires_at and expires_at <= datetime.now(UTC):
        _log.warning("The mail %s will not be sent: it has expired already", receipt.id)
        return RecipientStatus(str(receipt.id), "failed")
    return RecipientStatus(str(receipt.id), "queued")
