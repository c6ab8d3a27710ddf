"""Puts the attachments that are too large to be saved with their mail in the attachment store."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from ..attachments import MAX_STORED_BYTES, AttachmentStore
from ..lazy import resolved
from ..message import MAX_ATTACHMENT_BYTES, Attachment
from ..model import MEGABYTE
from ..notification import Notification


class Files:
    """The files of one call. `store` is an AttachmentStore, a dict of its arguments, or None."""

    def __init__(self, store: AttachmentStore | Mapping[str, Any] | None) -> None:
        if not isinstance(store, AttachmentStore | Mapping | None):
            raise ValueError('attachment_store must be like {"url": ..., "namespace": ...}.')
        self._store = store
        self._digests: dict[bytes, str] = {}

    def placed(self, attachments: list[Attachment], copies: int) -> list[Attachment]:
        """As they are, or by digest if all their `copies` are large. Nothing is uploaded yet."""
        size = sum(len(one.content or b"") for one in attachments)
        if size > MAX_STORED_BYTES:
            raise ValueError(
                f"The attachments have {size / MEGABYTE:.1f} MB, and a mail carries at most 25 MB. "
                "Send a link instead."
            )
        if self._store is not None and size * copies > MAX_ATTACHMENT_BYTES:
            return [self._by_digest(one) for one in attachments]
        if size > MAX_ATTACHMENT_BYTES:
            raise ValueError(
                f"The attachments have {size / MEGABYTE:.1f} MB, and at most 5 MB are saved with a "
                "mail. For up to 25 MB, give the workers an [attachments] store, and name it in "
                'the backend\'s option attachment_store={"url": ..., "namespace": ...}.'
            )
        return attachments

    def upload(self, notifications: Iterable[Notification]) -> None:
        """Store each file once for every tenant whose mail uses it."""
        if self._store is None or not self._digests:
            return
        store = self._store
        if isinstance(store, Mapping):
            store = AttachmentStore(**resolved(dict(store)))
        contents = {digest: content for content, digest in self._digests.items()}
        uses = {
            (notification.tenant or "default", attachment.digest)
            for notification in notifications
            for attachment in notification.email.attachments or ()
            if attachment.digest
        }
        for tenant, digest in uses:
            store.put(contents[digest], tenant=tenant)

    def _by_digest(self, attachment: Attachment) -> Attachment:
        content = attachment.content or b""
        if content not in self._digests:
            self._digests[content] = hashlib.sha256(content).hexdigest()
        return attachment.model_copy(update={"content": None, "digest": self._digests[content]})
