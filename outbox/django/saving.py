"""Saves the copies of Django messages, all or none. A key names all the copies that it covers."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from uuid import uuid4

from django.db import connections, transaction
from pydantic_core import to_json

from .files import Files
from ..enqueuing import Receipt, enqueue_many
from ..model import MEGABYTE
from ..notification import Notification

# Well within the limits of `enqueue_many`. Larger calls only cost memory.
_MAILS_PER_CALL = 1000
_BYTES_PER_CALL = 16 * MEGABYTE
# Leaves room for a copy's number in a key of 256 characters.
_LONGEST_STEM = 230


class Copy:
    """One of the mails that a message becomes, and once it is saved, its receipt."""

    def __init__(
        self, email: dict[str, Any], options: dict[str, Any], *, is_mistyped: bool
    ) -> None:
        key = options["key"] if "key" in options else str(uuid4())
        self.notification = Notification.model_validate({**options, "key": key, "email": email})
        self.is_mistyped = is_mistyped
        self.receipt: Receipt


def keyed(messages: list[list[Copy]]) -> list[list[Copy]]:
    """Group the copies by key. The first of a family keeps it, and the others add a number."""
    families: dict[tuple[str, str], list[Copy]] = {}
    for copies in messages:
        own: dict[tuple[str, str], list[Copy]] = {}
        for copy in copies:
            name = (copy.notification.tenant or "default", copy.notification.key)
            own.setdefault(name, []).append(copy)
        if any(name in families for name in own):
            raise ValueError(
                "A key names one mail, but here several messages share one. Give each its own "
                "X-Sendonce-Key header, or give no key."
            )
        families |= own
        _keep_from_replacing_each_other(copies)
    for (_, key), family in families.items():
        for number, copy in enumerate(family[1:], 2):
            copy.notification = copy.notification.model_copy(update={"key": _numbered(key, number)})
    return list(families.values())


def save(alias: str, families: list[list[Copy]], files: Files) -> None:
    """The first copy decides for its family, so a changed list of recipients doubles nothing."""
    # A savepoint even without fail_silently: the password-reset form swallows errors itself.
    with transaction.Atomic(alias, savepoint=True, durable=False):
        _enqueue(alias, [first for first, *_ in families])
        _enqueue(alias, [one for first, *rest in families if first.receipt.created for one in rest])
        for first, *rest in families:
            if rest and not first.receipt.created:
                _compare(alias, first.receipt, rest)
        created = (one for family in families for one in family if one.receipt.created)
        # Last, so that refused and repeated mail leaves no file, and before the commit, so that no
        # worker misses one.
        files.upload(one.notification for one in created)


def _keep_from_replacing_each_other(copies: list[Copy]) -> None:
    for number, copy in enumerate(copies[1:], 2):
        if shared := copy.notification.replace_key:
            own = {"replace_key": _numbered(shared, number)}
            copy.notification = copy.notification.model_copy(update=own)


def _numbered(key: str, number: int) -> str:
    stem = key if len(key) <= _LONGEST_STEM else hashlib.sha256(key.encode()).hexdigest()
    return f"{stem} (copy {number})"


def _compare(alias: str, first: Receipt, rest: list[Copy]) -> None:
    """Give the copies of a repeat their receipts, and save none. Applications may only insert."""
    if first.conflict:
        for copy in rest:
            copy.receipt = first
        return
    with transaction.Atomic(alias, savepoint=True, durable=False):
        _enqueue(alias, rest)
        transaction.set_rollback(True, alias)
    for copy in rest:
        if copy.receipt.created:
            copy.receipt = replace(first, conflict=True)


def _enqueue(alias: str, copies: list[Copy]) -> None:
    for call in _calls(copies):
        receipts = enqueue_many(connections[alias], [copy.notification for copy in call])
        for copy, receipt in zip(call, receipts, strict=True):
            copy.receipt = receipt


def _calls(copies: list[Copy]) -> Iterator[list[Copy]]:
    call: list[Copy] = []
    size = 0
    for copy in copies:
        call.append(copy)
        if copy is not copies[-1]:
            size += len(to_json(copy.notification, exclude_none=True))
        if copy is copies[-1] or len(call) == _MAILS_PER_CALL or size >= _BYTES_PER_CALL:
            yield call
            call, size = [], 0
