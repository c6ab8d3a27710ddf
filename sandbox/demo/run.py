"""The demo from start to end: the stack, the scenes, the count, and what to try next."""

import contextlib
import itertools
import time

from ..checker import Verdict, check
from ..stack.processes import Process
from ..welcome import directions
from .scenes import SCENES
from .screen import Screen
from .stage import Stage, open_stage
from .traffic import SECONDS_BETWEEN_ORDERS, take_order


def run_demo(kafka: bool, keep: bool = False) -> bool:
    """True when every scene's claims and the final counts hold."""
    screen = Screen()
    began = time.monotonic()
    route = "Postgres > Debezium > Kafka > worker" if kafka else "Postgres > worker"
    screen.say(f"sendonce demo: {route} > email provider", "bold")
    screen.say("The provider is a stand-in, so no mail leaves this machine. The rest is real.")
    screen.say()
    try:
        with open_stage(screen, kafka) as stage:
            _play(stage)
            verdict = check(stage.shop.records(), stage.installation.database_url, stage.provider)
            _show_verdict(screen, verdict)
            if keep and not screen.failed_claims:
                with contextlib.suppress(KeyboardInterrupt):
                    _keep_running(stage)
                return True
    except KeyboardInterrupt:
        screen.heading("Interrupted. The local stack is stopped.")
        raise

    if screen.failed_claims:
        screen.heading("The demo failed: see the lines marked FAIL.")
        return False
    screen.heading(f"Every check held, in {time.monotonic() - began:.0f} s. Try it yourself:")
    _suggest_next_steps(screen, kafka)
    return True


def _play(stage: Stage) -> None:
    for number, (title, scene) in enumerate(SCENES, start=1):
        stage.screen.heading(f"{number}/{len(SCENES)} {title}")
        try:
            scene(stage)
        except TimeoutError as error:
            # The later scenes would only wait for the same fault.
            stage.screen.claim(False, str(error))
            return


def _show_verdict(screen: Screen, verdict: Verdict) -> None:
    screen.heading("The shop's orders, checked against the provider's ledger and the timelines")
    screen.note(f"Orders    {verdict.committed} paid, {verdict.rolled_back} rolled back")
    screen.note(f"Provider  {verdict.accepted_by_provider} accepted")
    screen.note(f"sendonce  {_listed(verdict.states)}, {verdict.in_doubt} in doubt")
    screen.note(f"Came by   {_listed(verdict.paths)}")
    for fault, count in verdict.faults.counts().items():
        screen.claim(count == 0, _listed({fault: count}))


def _keep_running(stage: Stage) -> None:
    """For `--keep`: the inbox and the console stay up and orders go on, until Ctrl-C."""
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


def _suggest_next_steps(screen: Screen, kafka: bool) -> None:
    option = "" if kafka else " --no-kafka"
    steps = {
        f"sendonce demo --keep{option}": "look around the inbox and the console",
        f"sendonce stack{option}": "keep a local stack running",
        "sendonce worker": "send its mail (in a second terminal)",
        "sendonce send --help": "enqueue an email of your own",
        "sendonce status": "see what became of it",
    }
    width = max(map(len, steps))
    for command, purpose in steps.items():
        screen.note(f"{command:{width}}   {purpose}")


def _listed(counts: dict[str, int]) -> str:
    return (
        ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items()) or "none"
    )
