"""`sendonce demo` and `sendonce stack`."""

import contextlib
import signal
from pathlib import Path
from typing import Annotated, Any

import typer

from ...sandbox.installation import Installation, local_settings
from ...sandbox.provider.client import SandboxProvider
from ...sandbox.provider.options import Kind
from ...sandbox.stack.local import LocalStack
from ...store.errors import OperatorError
from ..output import say

NoKafka = Annotated[bool, typer.Option("--no-kafka", help="Postgres only. It needs no Java.")]


def demo(
    no_kafka: NoKafka = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="Then leave the inbox and the console up, with traffic.")
    ] = False,
) -> None:
    """It runs on a private local stack, and no mail leaves the machine."""
    from ...sandbox.demo.run import run_demo

    _end_cleanly_on_sigterm()
    if not run_demo(kafka=not no_kafka, keep=keep):
        raise typer.Exit(1)


def stack(
    config_out: Annotated[
        Path, typer.Option(dir_okay=False, help="Where to write the settings, once it is ready.")
    ] = Path("sendonce.toml"),
    no_kafka: NoKafka = False,
    kind: Annotated[Kind, typer.Option(help="The provider that the stand-in plays.")] = "resend",
) -> None:
    """Postgres, Kafka, Debezium and a stand-in provider, with no workers and no tenant limits.

    Its data and its settings file are removed when it ends.
    """
    if config_out.exists() and config_out.stat().st_size:
        raise OperatorError(f"{config_out} exists. Remove it, or choose another --config-out.")
    if not config_out.parent.is_dir():
        raise OperatorError(f"There is no folder {config_out.parent} for --config-out.")

    _end_cleanly_on_sigterm()
    with (
        contextlib.suppress(KeyboardInterrupt),
        LocalStack(kafka=not no_kafka, progress=say) as services,
        SandboxProvider(kind=kind) as provider,
        Installation(_stack_settings(services, provider), services.directory) as installation,
        contextlib.ExitStack() as cleanup,
    ):
        installation.run("setup")
        installation.write_config(config_out)
        cleanup.callback(config_out.unlink, missing_ok=True)
        say(f"The stand-in provider is at {provider.url}")
        say(f"Its inbox is at {provider.url}/inbox")
        say("Ready. Ctrl-C ends it. In another terminal:", style="bold")
        say(f"  export SENDONCE_CONFIG={config_out.resolve()}")
        say("  sendonce worker")
        while True:
            signal.pause()


def _stack_settings(services: LocalStack, provider: SandboxProvider) -> dict[str, Any]:
    settings = local_settings(services, provider)
    # Workers poll SES's queue. The other kinds post events to a server, which the stack lacks.
    if provider.kind == "ses":
        provider.configure(event_queue=True)
        settings["providers"]["main"] |= provider.event_settings(queue=True)
    return settings


def _end_cleanly_on_sigterm() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
