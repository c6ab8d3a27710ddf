"""Reads stored attachments, and tells one that is gone from a store that is away."""

import asyncio
import hashlib
from collections.abc import Awaitable
from typing import TYPE_CHECKING, TypeVar

from obstore.exceptions import BaseError

from ..outbox.attachments import LEAVING, MARKER, MAX_STORED_BYTES, AttachmentStore, object_path
from .mail.message import Unsendable
from .shares import Unreachable

if TYPE_CHECKING:
    from obstore import GetResult

T = TypeVar("T")

_PIECE_BYTES = 256 * 1024
# For each answer and each piece. Meanwhile the mail holds a slot, and room for its files.
_LONGEST_SILENCE_SECONDS = 3


class StoreUnreachable(Unreachable):
    """Nothing is known about the object, so its mail waits."""


async def stored_size(store: AttachmentStore, tenant: str, digest: str) -> int | None:
    """None if the store is there and the object is not."""
    try:
        for path in _places(tenant, digest):
            try:
                return (await _soon(store.objects.head_async(path)))["size"]
            except FileNotFoundError:
                continue
        await _soon(store.objects.head_async(MARKER))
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
            found = await _soon(store.objects.get_async(path))
            content = await _read(found, digest) if found.meta["size"] == size else None
        except FileNotFoundError:
            continue
        except (OSError, BaseError) as error:
            raise StoreUnreachable from error
        if content is None:
            note = f"The stored object {digest} no longer has that SHA-256. Upload it again."
            raise Unsendable("attachment_altered", note, "attachments")
        return content
    # It was there a moment ago. The next look will tell whether it or the store has gone.
    raise StoreUnreachable


async def _read(found: "GetResult", digest: str) -> bytes | None:
    """In pieces. Read whole, a file would leave its size behind in each of obstore's threads."""
    content, sha256 = bytearray(), hashlib.sha256()
    pieces = found.stream(min_chunk_size=_PIECE_BYTES)
    while (piece := await _soon(anext(pieces, None))) is not None:
        content += piece
        sha256.update(piece)
    return bytes(content) if sha256.hexdigest() == digest else None


async def _soon(answer: Awaitable[T]) -> T:
    """Raises TimeoutError, which is an OSError."""
    async with asyncio.timeout(_LONGEST_SILENCE_SECONDS):
        return await answer


def _places(tenant: str, digest: str) -> tuple[str, ...]:
    path = object_path(tenant, digest)
    # The first once more: retention may move the object back between the other two looks.
    return path, f"{LEAVING}/{path}", path
