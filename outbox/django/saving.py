"""Saves the copies of Django messages, all or none. A key names all the copies that it covers."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from uuid import uuid4

from django.db import connections, transaction
from pydantic_core import to_json

from ..enqueuing import Receipt, enqueue_many
from ..model import MEGABYTE
from ..notification import Notification
from .files import Files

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
    """Group the copies into families that share a key, and give each copy a key of its own."""
    families: dict[tuple[str, str], list[Copy]] = {}
    for copies in messages:
        own = _by_key(copies, "key")
        if any(name in families for name in own):
            raise ValueError(
                "A key names one mail, but here several messages share one. Give each its own "
                "X-Sendonce-Key header, or give no key."
            )
        families |= own
        _keep_from_replacing_each_other(copies)
    for (_, key), family in families.items():
        _number(family, "key", key)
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
    """A batch may give each recipient a replace_key of their own, which must stay as it is."""
    for (_, key), sharing in _by_key(copies, "replace_key").items():
        _number(sharing, "replace_key", key)


def _by_key(copies: list[Copy], field: str) -> dict[tuple[str, str], list[Copy]]:
    """By their tenant and the key in that field, if they have one."""
    groups: dict[tuple[str, str], list[Copy]] = {}
    for copy in copies:
        if key := getattr(copy.notification, field):
            groups.setdefault((copy.notification.tenant or "default", key), []).append(copy)
    return groups


def _number(copies: list[Copy], field: str, key: str) -> None:
    """The first keeps the key, and the others add a number."""
    stem = key if len(key) <= _LONGEST_STEM else hashlib.sha256(key.encode()).hexdigest()
    for number, copy in enumerate(copies[1:], 2):
        copy.notification = copy.notification.model_copy(update={field: f"{stem} (copy {number})"})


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
