"""`sendonce demo --keep`: the inbox and the console stay up, and the shop stays open."""

import itertools
import time

from ..stack.processes import Process
from ..welcome import directions
from .stage import Stage
from .traffic import SECONDS_BETWEEN_ORDERS, take_order


def keep_running(stage: Stage) -> None:
    """Until Ctrl-C."""
    with stage.screen.waiting("the console"):
        server, url = stage.installation.start_server()
        token = stage.installation.run("token", "create", "demo", "--operator").stdout.strip()
    stage.provider.configure(webhook_url=f"{url}/webhooks/main")

    stage.screen.heading("The shop stays open, with now and then some trouble.")
    stage.screen.verbatim(directions(stage.provider.url, url, token))
    stage.screen.heading("Ctrl-C ends it. For commands in another terminal:")
    stage.screen.verbatim(f"export SENDONCE_CONFIG={stage.installation.config_path}")
    for count in itertools.count(1):
        _require_running(stage.worker, server)
        take_order(stage.shop, stage.provider, count)
        time.sleep(SECONDS_BETWEEN_ORDERS)


def _require_running(*processes: Process) -> None:
    for process in processes:
        if not process.running:
            raise process.failure("ended unexpectedly")
