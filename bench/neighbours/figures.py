"""What the provider's records say of one trial."""

import math
from collections import Counter
from dataclasses import dataclass

from bench.rig import percentile

from .endings import Finding
from .good_tenant import GOOD, WINDOW_SECONDS, Window
from .stage import QUERIES, Stage

# What the manual says that sendonce uses of a provider's limit.
USABLE = 0.94


@dataclass(frozen=True)
class Figures:
    sent: int  # Of the good tenant's backlog, inside the window.
    fair: float
    urgent_p99: float  # Infinite if that mail had not arrived when the measuring ended.
    urgent_count: int
    findings: list[Finding]
    peak_megabytes: float
    lost: int
    doubled: int

    @property
    def share(self) -> float:
        return self.sent / self.fair


def read_figures(stage: Stage, window: Window, findings: list[Finding]) -> Figures:
    # The database first: whatever it calls accepted by now is in a ledger that is read later.
    mails = stage.run.db.execute(QUERIES["mails"]).fetchall()
    ledger = stage.provider.ledger()
    arrivals = {row.notification_id: row.at for row in reversed(ledger)}
    good = {mail for mail, tenant, _ in mails if tenant == GOOD}

    sent = {mail for mail in good if window.holds(arrivals.get(mail, math.inf))}
    urgent = sent & window.urgent.keys()
    their_sends = sum(
        window.holds(request.at) and good.isdisjoint(request.notification_ids)
        for request in stage.provider.requests()
    )
    fair = fair_share(
        capacity=USABLE * stage.rate * WINDOW_SECONDS - len(urgent),
        neighbours=len({tenant for _, tenant, _ in mails} - {GOOD}),
        their_requests=their_sends + window.lookups,
        has_rival=stage.has_rival,
    )
    in_time = {mail: at for mail, at in arrivals.items() if at <= window.watched_until}
    waits = [in_time.get(mail, math.inf) - moment for mail, moment in window.urgent.items()]
    vanished = stage.endings.expected_count() - len(mails)
    never_arrived = sum(is_accepted and mail not in arrivals for mail, _, is_accepted in mails)
    return Figures(
        sent=len(sent - urgent),
        fair=fair,
        urgent_p99=percentile(waits, 0.99),
        urgent_count=len(waits),
        findings=findings,
        peak_megabytes=stage.workers.peak_megabytes,
        lost=max(0, vanished) + never_arrived,
        doubled=sum(copies > 1 for copies in Counter(r.notification_id for r in ledger).values()),
    )


def fair_share(capacity: float, neighbours: int, their_requests: int, has_rival: bool) -> float:
    """An equal part, and whatever is left of the parts of neighbours with too little to send."""
    equal_part = capacity / (1 + neighbours)
    return equal_part if has_rival else max(equal_part, capacity - their_requests)
