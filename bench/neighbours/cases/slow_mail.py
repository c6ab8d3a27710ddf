"""Mail that holds a worker's time, memory or slots."""

import random
import threading
from typing import Any

from sendonce.outbox.model import MEGABYTE

from ..callback import start_callback
from ..endings import ACCEPTED, kept, quarantined
from ..good_tenant import WINDOW_SECONDS
from ..silent_store import SilentStore
from ..stage import BAD, BAD_ADDRESS, BAD_MAIL, Stage

# More than the workers have slots.
_MANY = 2000


def endless_template(stage: Stage) -> None:
    """One filter that takes minutes over one mail's data."""
    email = _template(stage, "{{ comment | urlize }}", comment="." * 60_000 + "a.")
    stage.send(1, quarantined("template_failed"), at=0.5, email=email)


def memory_bombs(stage: Stage) -> None:
    """Two mails a second, each of which renders 600 MB in one operation."""
    email = _template(stage, "{{ layout.format('x') }}", layout="{:>600000000}")
    ending = quarantined("template_failed")
    stage.send(2 * WINDOW_SECONDS, ending, at=0, email=email, per_second=2, batch=1)
    stage.clock_step = 15


def large_mail(stage: Stage) -> None:
    """30 mails with a stored file of 20 MB, which take 8 s each at the provider."""
    store = {"attachments__url": stage.folder / "store"}
    file = stage.folder / "report.pdf"
    file.write_bytes(random.Random(0).randbytes(20 * MEGABYTE))
    stage.command("setup", **store)
    digest = stage.command("attachment", "put", file, "--tenant", BAD, **store).stdout.strip()
    stage.workers.start(**store)
    _slow_at_the_provider(stage, seconds=8)
    stage.send(30, ACCEPTED, email=_with_file(digest))


def slow_replies(stage: Stage) -> None:
    """Small mail that takes 7 s at the provider."""
    _slow_at_the_provider(stage, seconds=7)
    stage.send(_MANY, ACCEPTED)


def hanging_callback(stage: Stage) -> None:
    """It hangs for one tenant alone. The good tenant's urgent mail is checked too."""
    over = threading.Event()
    stage.workers.start(**start_callback(stage, harm=over.wait))
    stage.cleanup.callback(over.set)
    stage.send(_MANY, kept("access_check_unreachable", "access_check_busy"), access={"user": 1})
    stage.good.urgent_options = {"access": {"user": 2}}


def hanging_store(stage: Stage) -> None:
    """The good tenant's mail needs nothing from it."""
    stage.workers.start(**SilentStore(stage).settings)
    ending = kept("attachment_store_unreachable", "attachment_store_busy")
    stage.send(_MANY, ending, email=_with_file("0" * 64))


def _template(stage: Stage, body: str, **data: str) -> dict[str, Any]:
    folder = stage.folder / BAD
    folder.mkdir()
    (folder / "subject.txt").write_text("A comment")
    (folder / "body.txt").write_text(body)
    stage.command("template", "push", folder)
    return {"from": BAD_MAIL["from"], "template": BAD, "data": data}


def _with_file(digest: str) -> dict[str, Any]:
    return BAD_MAIL | {"attachments": [{"filename": "report.pdf", "digest": digest}]}


def _slow_at_the_provider(stage: Stage, seconds: float) -> None:
    """Only for requests inside the window, or the rest would take minutes."""
    stage.has_rival = True
    stage.provider.configure(latencies={BAD_ADDRESS: seconds})
    stage.events.append((WINDOW_SECONDS, lambda: stage.provider.configure(latencies={})))


CASES = (endless_template, memory_bombs, large_mail, slow_replies, hanging_callback, hanging_store)
