"""Turns what is stored into a message: renders its template and fetches its stored attachments."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

import psycopg

from ..outbox.attachments import AttachmentStore
from .claims import Claims, Lease, Unsent
from .mail.compose import compose
from .mail.message import Message, Unsendable
from .mail.templates.template import Template
from .stored_files import StoreUnreachable, read_verified, stored_sizes

_TEMPLATES_KEPT = 256
# Below the dispatcher's bytes in flight, or no claim would ever have room for the mail.
_LARGEST_SIZE = 60_000_000
# How far a rendered template may outgrow its claim. Within it, nothing is rendered twice.
_RENDERING_SLACK = 256 * 1024
# While the store is away, only one mail in this many seconds waits for it in a worker's slot.
_STORE_REST_SECONDS = 1.0


@dataclass(slots=True)
class Prepared:
    message: Message
    # The parts that were rendered just now. The start stores them, so retries get the same bytes.
    rendered: dict[str, str] | None = None


class Preparer:
    def __init__(self, claims: Claims, store: AttachmentStore | None) -> None:
        self._claims = claims
        self._store = store
        self._templates: dict[int, asyncio.Task[Template]] = {}
        self._store_rests_until = 0.0

    async def prepare(self, lease: Lease) -> Prepared | Unsent:
        rendered = None
        try:
            if lease.email is None:
                await self._claims.load(lease)
            if (email := lease.email) is None:
                return Unsent("permanent", "content_missing")
            if "subject" not in email:
                rendered = (await self._template(lease)).render(lease.data)
                size = sum(len(part.encode()) for part in rendered.values())
                if size > lease.heavy_bytes + _RENDERING_SLACK:
                    return _claim_again(lease, size)
                email = {**email, **rendered}
            stored = None
            if "attachments" in email:
                stored = await self._fetch_stored(lease, email["attachments"])
                if isinstance(stored, Unsent):
                    return stored
            message = compose(lease.id, email, stored)
            if "withheld" in email:
                message.withhold(email["withheld"])
            return Prepared(message, rendered)
        except Unsendable as problem:
            return Unsent("permanent", problem.reason, problem.note)
        except psycopg.Error:
            return Unsent("released", "database_interrupted")

    async def close(self) -> None:
        for loading in self._templates.values():
            loading.cancel()

    async def _template(self, lease: Lease) -> Template:
        """Versions never change, so each is loaded once."""
        template_id = lease.template_id
        assert template_id is not None
        if template_id not in self._templates:
            if len(self._templates) >= _TEMPLATES_KEPT:
                del self._templates[next(iter(self._templates))]
            self._templates[template_id] = asyncio.create_task(self._load(template_id))
        try:
            return await self._templates[template_id]
        except (psycopg.Error, Unsendable):
            self._templates.pop(template_id, None)
            raise

    async def _load(self, template_id: int) -> Template:
        return Template(await self._claims.template_sources(template_id))

    async def _fetch_stored(
        self, lease: Lease, attachments: list[dict[str, Any]]
    ) -> dict[str, bytes] | Unsent:
        digests = [attachment["digest"] for attachment in attachments if "digest" in attachment]
        if not digests:
            return {}
        if self._store is None:
            return Unsent("deferred", "attachment_store_not_configured")
        if time.monotonic() < self._store_rests_until:
            return Unsent("deferred", "attachment_store_unreachable")
        inline_bytes = sum(len(attachment.get("content", "")) for attachment in attachments)
        try:
            async with asyncio.timeout((lease.ends_at - time.monotonic()) / 2):
                return await _fetch(self._store, lease, digests, inline_bytes)
        except (StoreUnreachable, TimeoutError):
            self._store_rests_until = time.monotonic() + _STORE_REST_SECONDS
            return Unsent("deferred", "attachment_store_unreachable")


async def _fetch(
    store: AttachmentStore, lease: Lease, digests: list[str], inline_bytes: int
) -> dict[str, bytes] | Unsent:
    sizes = await stored_sizes(store, lease.tenant, digests)
    total = sum(sizes[digest] for digest in digests)
    held = total + total * 4 // 3  # As read, and again in base64.
    if min(inline_bytes + held, _LARGEST_SIZE) > lease.heavy_bytes:
        return _claim_again(lease, held)

    return {
        digest: await read_verified(store, lease.tenant, digest, size)
        for digest, size in sizes.items()
    }


def _claim_again(lease: Lease, more_bytes: int) -> Unsent:
    """Enqueue could only guess the size. The next claim makes room and time for the real one."""
    size = min(lease.heavy_bytes + more_bytes, _LARGEST_SIZE)
    return Unsent("released", "larger_than_claimed", size=size)
