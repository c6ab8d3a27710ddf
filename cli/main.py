"""The `sendonce` command. Each subcommand's module is loaded only when it runs."""

import importlib
import sys
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

# Name: (help panel, "module:attribute" under cli/commands, summary).
COMMANDS = {
    "demo": ("Try", "sandbox:demo", "Take orders through the whole pipeline, faults included."),
    "stack": ("Try", "sandbox:stack", "Run an empty local stack, set up, until Ctrl-C."),
    "setup": ("Run", "setup:setup", "Make the schema, topics and connector. Safe to repeat."),
    "worker": ("Run", "worker:worker", "Send mail until stopped."),
    "send": ("Mail", "send:send", "Enqueue one email."),
    "status": ("Mail", "status:status", "Show what waits, what failed and what is paused."),
    "show": ("Mail", "show:show", "Show one notification and its timeline."),
    "dlq": ("Mail", "dlq:app", "Inspect dead letters and decide on them."),
    "tenant": ("Configure", "tenant:app", "Show and set tenants' budgets."),
}


class LazyCommands(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (panel, _, summary) in COMMANDS.items():
            self.commands[name] = TyperCommand(name, help=summary, rich_help_panel=panel)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        return name, _load(name) if name else None, rest


def _load(name: str) -> Any:
    _, location, summary = COMMANDS[name]
    module, attribute = location.split(":")
    target = getattr(importlib.import_module(f".commands.{module}", __package__), attribute)
    holder = typer.Typer(add_completion=False, rich_markup_mode=None)
    if isinstance(target, typer.Typer):
        holder.add_typer(target, name=name, help=summary, no_args_is_help=True)
    else:
        holder.command(name, help=f"{summary}\n\n{target.__doc__ or ''}")(target)
    return typer.main.get_group(holder).commands[name]


app = typer.Typer(
    cls=LazyCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.callback()
def _root() -> None:
    """Transactional email from a Postgres outbox, sent once.

    Settings come from sendonce.toml, or the file named by SENDONCE_CONFIG, and from SENDONCE_*
    variables, which win.
    """


def main() -> None:
    try:
        app(prog_name="sendonce")
    except Exception as error:
        from .failures import explain

        message = explain(error)
        if message is None:
            raise
        sys.exit(f"Error: {message}")
