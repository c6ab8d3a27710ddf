"""Reads stored attachments, and tells one that is gone from a store that is away."""

import asyncio
import hashlib
from typing import TYPE_CHECKING

from obstore.exceptions import BaseError

from ..outbox.attachments import LEAVING, MARKER, MAX_STORED_BYTES, AttachmentStore, object_path
from .mail.message import Unsendable

if TYPE_CHECKING:
    from obstore import GetResult

_PIECE_BYTES = 1024 * 1024


class StoreUnreachable(Exception):
    """Nothing is known about the object, so its mail waits."""


async def stored_size(store: AttachmentStore, tenant: str, digest: str) -> int | None:
    """None if the store is there and the object is not."""
    try:
        for path in _places(tenant, digest):
            try:
                return (await store.objects.head_async(path))["size"]
            except FileNotFoundError:
                continue
        await store.objects.head_async(MARKER)
    except (OSError, BaseError) as error:
        raise StoreUnreachable from error
    return None


async def stored_sizes(store: AttachmentStore, tenant: str, digests: list[str]) -> dict[str, int]:
    """Raises Unsendable if one is missing, or if they are too large for one mail."""
    sizes: dict[str, int] = {}
    for digest in dict.fromkeys(digests):
        size = await stored_size(store, tenant, digest)
        if size is None:
            note = f"This tenant has no stored object {digest}. Upload it first."
            raise Unsendable("attachment_missing", note, "attachments")
        sizes[digest] = size
    if (total := sum(sizes[digest] for digest in digests)) > MAX_STORED_BYTES:
        note = f"Stored attachments must be at most 25 MB in all. These have {total:,} bytes."
        raise Unsendable("message_too_large", note, "attachments")
    return sizes


async def read_verified(store: AttachmentStore, tenant: str, digest: str, size: int) -> bytes:
    """`size` is what `stored_size` said. The caller has made room for no more than that."""
    for path in _places(tenant, digest):
        try:
            found = await store.objects.get_async(path)
            content = await _read(found) if found.meta["size"] == size else None
        except FileNotFoundError:
            continue
        except (OSError, BaseError) as error:
            raise StoreUnreachable from error
        if content is None or await asyncio.to_thread(_sha256, content) != digest:
            note = f"The stored object {digest} no longer has that SHA-256. Upload it again."
            raise Unsendable("attachment_altered", note, "attachments")
        return content
    # It was there a moment ago. The next look will tell whether it or the store has gone.
    raise StoreUnreachable


async def _read(found: "GetResult") -> bytes:
    """In pieces. Read whole, a file would leave its size behind in each of obstore's threads."""
    content = bytearray()
    async for piece in found.stream(min_chunk_size=_PIECE_BYTES):
        content += piece
    return bytes(content)


def _places(tenant: str, digest: str) -> tuple[str, ...]:
    path = object_path(tenant, digest)
    # The first once more: retention may move the object back between the other two looks.
    return path, f"{LEAVING}/{path}", path


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
