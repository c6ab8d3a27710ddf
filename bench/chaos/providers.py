"""A stand-in for each of the six providers, with its settings, means of proof and faults."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sendonce.sandbox.checker import Copy
from sendonce.sandbox.installation import provider_settings
from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.provider.faults import COMMON_FAULTS
from sendonce.sandbox.smtp.faults import FAULTS as SMTP_FAULTS

from ..stand_ins import HTTP_KINDS, SMTP_SERVICE
from .mail_server import MailServer
from .tenants import RELEASED_PROVIDERS, TENANTS, TRACKED_SENDER

if TYPE_CHECKING:
    from .plan import Plan


def _http_faults(kind: str) -> list[str]:
    return [*COMMON_FAULTS, *import_module(f"sendonce.sandbox.provider.{kind}.replies").REFUSALS]


# The name of each kind's table in the settings.
NAMES = {kind: kind for kind in HTTP_KINDS} | {"resend": "main", "smtp": "relay"}
RELEASED_KINDS = tuple(kind for kind, name in NAMES.items() if name in RELEASED_PROVIDERS)
FAULTS = {
    kind: [f"{kind}:{fault}" for fault in (SMTP_FAULTS if kind == "smtp" else _http_faults(kind))]
    for kind in NAMES
}
_KINDS = {name: kind for kind, name in NAMES.items()}
_BATCHING = ("resend", "postmark")
# These pause the provider at the first refusal, and each probe would use up one more.
_BLOCKING = {"daily_quota", "monthly_quota", "bad_key", "unverified_domain", "rate_limit"}


class Providers:
    """A context manager."""

    def __init__(self, plan: "Plan", directory: Path) -> None:
        self.smtp = MailServer(directory)
        self._http = {kind: SandboxProvider(latency=0.02, kind=kind) for kind in HTTP_KINDS}
        self.resend = self._http["resend"]
        self.stand_ins: dict[str, Any] = self._http | {"smtp": self.smtp}
        # Lookups may use a fifth. At Resend each reads 100 pages, and so all that it is given.
        self.limits = dict.fromkeys(NAMES.values(), 100) | {"main": 150, "postmark": 500}
        # A minute in a long campaign. A short one would spend most of its time waiting for it.
        self._proof_seconds = min(max(plan.seconds / 10, 5), 60)
        self._dice = plan.dice("providers")
        self._injected: list[str] = []
        # By kind, its last fault, and how much mail it had accepted before.
        self._last_fault: dict[str, tuple[str, int]] = {}
        self._numbers = itertools.count()
        self._copies: dict[str, list[Copy]] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            with ThreadPoolExecutor(len(self.stand_ins)) as threads:
                list(threads.map(cleanup.enter_context, self.stand_ins.values()))
            for stand_in in self._http.values():
                stand_in.configure(
                    max_body_bytes=1_000_000, lookup_delay=2, webhook_senders=[TRACKED_SENDER]
                )
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def tables(self, released: bool) -> dict[str, dict[str, Any]]:
        """The `[providers]` of the settings. `released` is for the first release."""
        tables = {}
        for kind in RELEASED_KINDS if released else NAMES:
            table = self.smtp.settings if kind == "smtp" else provider_settings(self._http[kind])
            pace = {"requests_per_second": self.limits[NAMES[kind]], "timeout_seconds": 1}
            tables[NAMES[kind]] = table | pace | ({} if released else self._proof_settings(kind))
        return tables

    def send_events(self, server_url: str) -> None:
        """SES puts its events in a queue, and the others post them to `sendonce serve`."""
        for kind, stand_in in self._http.items():
            if kind == "ses":
                stand_in.configure(event_queue=True)
            else:
                stand_in.configure(webhook_url=f"{server_url}/webhooks/{NAMES[kind]}")
        self.smtp.report_to(self._http[SMTP_SERVICE])

    def always_fail(self, tenant: str, recipient: str, fault: str) -> None:
        """At this tenant's provider, until the faults are cleared."""
        stand_in = self.stand_ins[_KINDS[TENANTS[tenant].provider]]
        stand_in.inject(fault, times=None, recipient=recipient)

    def accepted_count(self) -> int:
        return sum(stand_in.accepted_count() for stand_in in self.stand_ins.values())

    def copies(self, kind: str) -> list[Copy]:
        """Its ledger as it was at the first call."""
        if kind not in self._copies:
            self._copies[kind] = self.smtp.ledger() if kind == "smtp" else self._http[kind].copies()
        return self._copies[kind]

    def inject(self, name: str) -> None:
        """`name` is one of FAULTS. Raises until the provider has recovered from the last one."""
        kind, fault = name.split(":")
        # Or each probe would meet the next fault, and the pause would outlast the campaign.
        if not self._has_recovered(kind):
            raise RuntimeError("The provider has accepted little mail since its last fault.")
        is_single = kind == "smtp" or fault in _BLOCKING
        times = 1 if is_single else self._dice.choice([1, 3, 8] if kind in _BATCHING else [1, 2, 4])
        label = f"{name} {next(self._numbers)}"
        self.stand_ins[kind].inject(fault, times, name=label)
        self._injected.append(label)
        self._last_fault[kind] = label, self.stand_ins[kind].accepted_count()

    def outcome(self) -> list[tuple[str, float | None]]:
        """Each injected fault, and when a request last met it."""
        strikes = {}
        for stand_in in self.stand_ins.values():
            strikes |= stand_in.strikes()
        return [(label.partition(" ")[0], strikes.get(label)) for label in self._injected]

    def faults_wait(self) -> bool:
        return any(struck_at is None for _, struck_at in self.outcome())

    def prompt_waiting_faults(self) -> None:
        self.smtp.prompt_waiting_faults()

    def clear_faults(self) -> None:
        for stand_in in self.stand_ins.values():
            stand_in.clear_faults()

    def _has_recovered(self, kind: str) -> bool:
        if kind not in self._last_fault:
            return True
        label, accepted_before = self._last_fault[kind]
        stand_in = self.stand_ins[kind]
        # More mails than one fault spoils.
        enough = 50 if kind in _BATCHING else 2 if kind == "smtp" else 5
        return label in stand_in.strikes() and stand_in.accepted_count() >= accepted_before + enough

    def _proof_settings(self, kind: str) -> dict[str, Any]:
        """Lookups need none."""
        if kind == "smtp":
            events = self._http[SMTP_SERVICE].event_settings() | {"service": SMTP_SERVICE}
        else:
            events = self._http[kind].event_settings(queue=kind == "ses")
        return events | {"proof_seconds": self._proof_seconds}
