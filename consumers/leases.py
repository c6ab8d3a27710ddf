"""Mail in a worker's hands."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .provider_set import Connections, ProviderSet

# As in limits/queues.sql. Smaller mail is bounded by the slots alone.
_LARGE_BYTES = 64 * 1024
# What a slot stands for in memory. Mail in a batch needs no connection, so it can take half.
_BYTES_A_SLOT = 32 * 1024


@dataclass(slots=True)
class Lease:
    """One notification in this worker's hands."""

    id: str
    ref: str  # The key of its rows.
    tenant: str
    token: str
    waited: bool
    # The IDs of its template, of the shared parts and of its tenant's own.
    pin: Sequence[int | None] | None
    size: int
    lost_leases: int
    extra_seconds: float
    # On the monotonic clock, counted from before the database call, so it errs on the early side.
    ends_at: float
    # Both are None until the attempt has started.
    attempt_id: str | None
    provider: str | None
    # Those under which it was claimed, and then those under which it started.
    providers: ProviderSet
    # The key of its batch, once started or while in doubt, and how many share its request.
    batch_id: str | None
    batch_size: int
    # None if it was erased, and for large mail until it is loaded.
    email: dict[str, Any] | None = None
    # Both are JSON text. Parsed with the claim, one caller's odd number would fail every mail.
    access: str | None = None
    data: str | None = None
    # Of the span that enqueued it. It comes with the content.
    traceparent: str | None = None
    # What it takes of the worker's slots, which is fixed by its claim.
    slots: float = field(init=False)
    # Suppressed addresses, which the start says to leave out.
    withheld: Sequence[str] = ()
    on_recorded: list[Callable[[], None]] = field(default_factory=list)

    def __post_init__(self) -> None:
        halves = 2 if self.heavy_bytes else math.ceil(2 * self.size / _BYTES_A_SLOT)
        self.slots = max(halves / 2, 0.5 if self.batch_size > 1 else 1)

    @property
    def heavy_bytes(self) -> int:
        return self.size if self.size > _LARGE_BYTES else 0

    @property
    def connections(self) -> Connections | None:
        """Its provider's, once it has started, if that has only a few."""
        return self.providers.by_name[self.provider].connections if self.provider else None


@dataclass(frozen=True, slots=True)
class Unsent:
    """Why the worker made no request. store/sql/mail/result.sql lists the outcomes."""

    outcome: str
    reason: str
    note: str | None = None
    size: int | None = None
