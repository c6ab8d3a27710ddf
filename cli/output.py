"""Reports in a terminal. Stored text stays text: no markup and no escape codes get through."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import orjson
import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

T = TypeVar("T")
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# Into a pipe, lines are not folded: someone is going to grep them.
console = Console(markup=False, emoji=False, highlight=False)
if not console.is_terminal:
    console.width = 10_000


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def print_json(value: Any) -> None:
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    sys.stdout.buffer.write(orjson.dumps(value, option=options))


def report(value: T, as_json: bool, print_text: Callable[[T], None], if_empty: str = "") -> None:
    if as_json:
        print_json(value)
    elif value:
        print_text(value)
    else:
        say(if_empty)


def say(line: str = "", style: str = "") -> None:
    console.print(Text(printable(line), style=style), soft_wrap=True)


def warn(warning: str | None) -> None:
    """On standard error, so that a report stays whole."""
    if warning:
        typer.secho(f"Warning: {printable(warning)}", err=True, fg="yellow", bold=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading == "ID")
    for row in rows:
        table.add_row(*(Text(shown(value)) for value in row))
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def print_fields(fields: Mapping[str, Any]) -> None:
    """One line for each field that has a value."""
    width = max(map(len, fields))
    for label, value in fields.items():
        if value is not None and value != "":
            console.print(Text.assemble((f"{label:{width}}  ", "bold"), shown(value)))


def shown(value: Any) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,g}"
        case datetime():
            return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
        case _:
            return printable(str(value))
