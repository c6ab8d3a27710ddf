"""Sound mail in great numbers."""

from datetime import UTC, datetime, timedelta

from ..clock import HOUR
from ..endings import UNDER_WAY, Ending
from ..stage import BAD, Stage


def due_at_once(stage: Stage) -> None:
    """100,000 mails fall due as the window opens."""
    stage.has_rival = True
    stage.workers.start()
    send_at = datetime.now(UTC) + timedelta(hours=1)
    stage.send(100_000, UNDER_WAY, send_at=send_at.isoformat(), batch=5000)
    stage.clock.advance(HOUR)


def many_sender_domains(stage: Stage) -> None:
    stage.has_rival = True
    stage.send(10_000, UNDER_WAY, domains=5000)


def paused_backlog(stage: Stage) -> None:
    stage.command("pause", "--tenant", BAD)
    stage.send(20_000, Ending(("queued", "queued *paused*")), batch=5000)


CASES = (due_at_once, many_sender_domains, paused_backlog)
