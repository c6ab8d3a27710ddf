"""How much more mail a worker has room for."""

import math
from collections import Counter, defaultdict
from typing import Any

from .leases import Lease

# A claim takes large mail only below these, so each can be passed by one mail.
_BYTES_IN_FLIGHT = 64 * 1024 * 1024
_BYTES_OF_ONE_TENANT = 24 * 1024 * 1024
# A tenant holds at most this many slots for each that is free, so some are left for the next one.
_HELD_FOR_EACH_FREE = 15
# More would start attempts that then queue for this process's CPU.
_LARGEST_CLAIM = 256
# As in limits/order.sql, by the number of lost leases.
_WEIGHT_APART = (0, 1, 32)


class Capacity:
    """A worker's slots and memory, of which no tenant can hold all.

    One tenant can have `slots` mails in flight, and a fifteenth more is kept for the others.
    """

    def __init__(self, slots: int) -> None:
        self.in_flight = 0
        self._taken = 0.0
        self._slots_of_one_tenant = slots
        self._slots = slots + slots // _HELD_FOR_EACH_FREE
        self._slots_held: dict[str, float] = defaultdict(float)
        self._bytes_held: Counter[str] = Counter()
        self._apart = 0

    @property
    def has_a_slot(self) -> bool:
        return self._taken + 1 <= self._slots

    def slots_to_claim(self) -> int:
        free = self._slots - self._taken
        held = (held for tenant, held in self._slots_held.items() if not self._is_full(tenant))
        most = min(
            free - free // (_HELD_FOR_EACH_FREE + 1),
            self._slots_of_one_tenant - max(held, default=0),
            _LARGEST_CLAIM,
        )
        return math.ceil(most)

    def describe(self) -> dict[str, Any]:
        """What a claim needs to know of it."""
        # The count of a tenant that has finished is left at zero until now.
        self._bytes_held = +self._bytes_held
        for tenant in [tenant for tenant, held in self._slots_held.items() if not held]:
            del self._slots_held[tenant]
        left = {tenant: _BYTES_OF_ONE_TENANT - held for tenant, held in self._bytes_held.items()}
        return {
            "full_tenants": [tenant for tenant in self._slots_held if self._is_full(tenant)],
            "bytes": _BYTES_IN_FLIGHT - self._bytes_held.total(),
            "tenant_bytes": {"*": _BYTES_OF_ONE_TENANT} | left,
            "apart": self._apart,
        }

    def take(self, lease: Lease) -> None:
        self._count(lease, 1)

    def give_back(self, lease: Lease) -> bool:
        """Whether this may open a queue that a free slot alone would not."""
        was_scarce = lease.heavy_bytes or lease.lost_leases or self._is_full(lease.tenant)
        self._count(lease, -1)
        return bool(was_scarce)

    def _is_full(self, tenant: str) -> bool:
        free = self._slots - self._taken
        return self._slots_held[tenant] >= _HELD_FOR_EACH_FREE * max(free, 1)

    def _count(self, lease: Lease, change: int) -> None:
        self.in_flight += change
        self._taken += change * lease.slots
        self._slots_held[lease.tenant] += change * lease.slots
        self._apart += change * _WEIGHT_APART[min(lease.lost_leases, 2)]
        if lease.heavy_bytes:
            self._bytes_held[lease.tenant] += change * lease.heavy_bytes
