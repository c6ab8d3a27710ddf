"""Turns what is stored into a message: renders its template and fetches its stored attachments."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from typing import Any

import psycopg

from ..outbox.attachments import AttachmentStore
from .claims import Claims
from .leases import Lease, Unsent
from .mail.compose import compose
from .mail.message import Message, Unsendable
from .mail.templates.process import Job
from .renderer import Renderer
from .shares import Busy, Shares, Unreachable
from .stored_files import StoreUnreachable, read_verified, stored_sizes
from .template_cache import TemplateCache

# Below the dispatcher's bytes in flight, or no claim would ever have room for the mail.
_LARGEST_SIZE = 60_000_000
# How far a rendered template may outgrow its claim. Within it, nothing is rendered twice.
_RENDERING_SLACK = 256 * 1024
_FETCHES_AT_ONCE = 32


@dataclass(slots=True)
class Prepared:
    message: Message
    # The parts that were rendered just now. The start stores them, so retries get the same bytes.
    rendered: dict[str, str] | None
    email: dict[str, Any]

    @property
    def has_other_spellings(self) -> bool:
        """Whether an address may be spelt otherwise than enqueue hashed it."""
        fields = (self.email.get(field, ()) for field in ("to", "cc", "bcc"))
        return any(
            # Format 1 hashed a comment and a quoted local part as they stood.
            not mailbox.isascii() or "(" in mailbox or '"@' in mailbox
            for field in fields
            for mailbox in field
        )


class Preparer:
    def __init__(self, claims: Claims, store: AttachmentStore | None) -> None:
        self._claims = claims
        self.store = store
        self._templates = TemplateCache(claims.pinned_libraries)
        self._renderer = Renderer()
        self._fetches = Shares(self._fetch, places=_FETCHES_AT_ONCE)

    async def load(self, leases: list[Lease]) -> None:
        """Fetch together what `prepare` would fetch one by one. It tries again if this fails."""
        with contextlib.suppress(psycopg.Error):
            await self._claims.load([lease for lease in leases if lease.email is None])

    async def prepare(self, lease: Lease) -> Prepared | Unsent:
        rendered = None
        try:
            if lease.email is None:
                await self._claims.load([lease])
            if (email := lease.email) is None:
                return Unsent("permanent", "content_missing")
            if "subject" not in email:
                rendered = await self._render(lease, email)
                if isinstance(rendered, Unsent):
                    return rendered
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
            return Prepared(message, rendered, email)
        except Unsendable as problem:
            return Unsent("permanent", problem.reason, problem.note)
        except psycopg.Error:
            return Unsent("released", "database_interrupted")

    async def close(self) -> None:
        self._templates.close()
        await self._renderer.close()
        await self._fetches.close()

    async def _render(self, lease: Lease, email: dict[str, Any]) -> dict[str, str] | Unsent:
        assert lease.pin is not None
        sources = await self._templates.sources(lease.pin)
        job = Job(sources, lease.data or "{}", email.get("locale"), email.get("time_zone"))
        try:
            async with _half_of(lease):
                return await self._renderer.render(lease.tenant, job)
        except Busy as busy:
            return Unsent(busy.outcome, "renderer_busy")
        except (Unreachable, TimeoutError):
            return Unsent("deferred", "renderer_unavailable")

    async def _fetch_stored(
        self, lease: Lease, attachments: list[dict[str, Any]]
    ) -> dict[str, bytes] | Unsent:
        if not any("digest" in attachment for attachment in attachments):
            return {}
        if self.store is None:
            return Unsent("deferred", "attachment_store_not_configured")
        try:
            return await self._fetches.submit(lease.tenant, lease)
        except Busy as busy:
            return Unsent(busy.outcome, "attachment_store_busy")
        except Unreachable:
            return Unsent("deferred", "attachment_store_unreachable")

    async def _fetch(self, leases: list[Lease]) -> list[dict[str, bytes] | Unsent]:
        [lease] = leases
        assert self.store is not None
        try:
            async with _half_of(lease):
                return [await _stored_files(self.store, lease)]
        except TimeoutError:
            raise StoreUnreachable from None


def _half_of(lease: Lease) -> asyncio.Timeout:
    """A lease that ran out would count against its mail."""
    return asyncio.timeout((lease.ends_at - time.monotonic()) / 2)


async def _stored_files(store: AttachmentStore, lease: Lease) -> dict[str, bytes] | Unsent:
    assert lease.email is not None
    attachments = lease.email["attachments"]
    digests = [attachment["digest"] for attachment in attachments if "digest" in attachment]
    inline_bytes = sum(len(attachment.get("content", "")) for attachment in attachments)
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
