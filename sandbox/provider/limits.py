"""The two things that Resend remembers between requests: idempotency keys and the request rate."""

import math
import time
from collections import deque
from dataclasses import dataclass

from . import replies
from .replies import Reply

KEY_WINDOW_SECONDS = 24 * 3600
MAX_KEY_CHARACTERS = 256


@dataclass(slots=True)
class _Use:
    digest: str
    reply: Reply
    running_until: float
    expires_at: float


class IdempotencyKeys:
    def __init__(self) -> None:
        self._uses: dict[tuple[str, str], _Use] = {}
        self._clock_offset = 0.0

    def advance_clock(self, seconds: float) -> None:
        self._clock_offset += seconds

    def recall(self, scope: str, key: str, digest: str) -> Reply | None:
        """The answer that the key alone decides. A replay does not extend the window."""
        if not 1 <= len(key) <= MAX_KEY_CHARACTERS:
            return replies.BAD_IDEMPOTENCY_KEY
        use = self._uses.get((scope, key))
        if use is None or self._now() >= use.expires_at:
            return None
        if use.digest != digest:
            return replies.CONFLICT
        return replies.CONCURRENT if self._now() < use.running_until else use.reply

    def remember(self, scope: str, key: str, digest: str, reply: Reply, latency: float) -> None:
        now = self._now()
        # Timers fire up to a millisecond early, and a request that was answered is not running.
        running_until = now + latency - 0.002
        self._uses[scope, key] = _Use(digest, reply, running_until, now + KEY_WINDOW_SECONDS)

    def _now(self) -> float:
        return time.monotonic() + self._clock_offset


class SlidingSecond:
    """Refused requests do not count. A rate below one allows one request every 1/rate seconds."""

    def __init__(self) -> None:
        self._admitted: deque[float] = deque()

    def admit(self, rate: float) -> tuple[bool, dict[str, str]]:
        now = time.monotonic()
        limit, window = math.ceil(rate), max(1, 1 / rate)
        while self._admitted and self._admitted[0] <= now - window:
            self._admitted.popleft()
        admitted = len(self._admitted) < limit
        if admitted:
            self._admitted.append(now)
        return admitted, {
            "ratelimit-limit": str(limit),
            "ratelimit-remaining": str(max(0, limit - len(self._admitted))),
            "ratelimit-reset": str(math.ceil(window - (now - self._admitted[0]))),
        }
