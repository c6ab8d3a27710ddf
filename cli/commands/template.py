"""`sendonce template`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ...operations.templates import list_templates, preview, push_templates, stored_sources
from ...store.errors import OperatorError
from ..options import Actor, AllVersions, Note, decided_by
from ..output import AsJson, print_table, printable, report, say
from ..settings import open_database
from ..template_files import Data, read_data, read_sources, read_templates

app = typer.Typer()

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Part(StrEnum):
    SUBJECT = "subject"
    TEXT = "text"
    HTML = "html"


@app.command()
def push(
    folders: Annotated[
        list[Path], typer.Argument(help="A template's folder, or a folder of such folders.")
    ],
    note: Note = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Add a version from subject.txt, and body.txt, body.html or both."""
    templates = read_templates(folders)
    with open_database() as connection:
        pushed = push_templates(connection, templates, decided_by(actor, note))
    report(pushed, as_json, _print_pushed)


@app.command("list")
def list_versions(all_versions: AllVersions = False, as_json: AsJson = False) -> None:
    """Show the versions that new mail gets."""
    with open_database() as connection:
        templates = list_templates(connection, all_versions)
    report(templates, as_json, _print_list, "There are no templates.")


@app.command("preview")
def show_preview(
    name: Annotated[str | None, typer.Argument(help="A stored template.")] = None,
    version: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="Default: the newest.")
    ] = None,
    folder: Annotated[Path | None, typer.Option(help="Local files, in place of a name.")] = None,
    data: Data = None,
    part: Annotated[
        Part | None, typer.Option(case_sensitive=False, help="Only this, to save in a file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Render a template as a worker would. It sends nothing."""
    if folder is not None and name is None and version is None:
        sources = read_sources(folder)
    elif folder is None and name is not None:
        with open_database() as connection:
            sources = stored_sources(connection, name, version)
    else:
        raise OperatorError("Give a stored template's name, or only --folder for local files.")

    rendered = preview(sources, read_data(data or "{}"))
    if part is not None:
        if part not in rendered:
            raise OperatorError(f"This template has no {part} part.")
        rendered = {part.value: rendered[part]}
    report(rendered, as_json, _print_parts)


def _print_pushed(pushed: list[dict[str, Any]]) -> None:
    for one in pushed:
        say(f"{one['name']}: version {one['version']}, {'new' if one['created'] else 'unchanged'}")


def _print_list(templates: list[dict[str, Any]]) -> None:
    headings = ["Template", "Version", "Text", "HTML", "Bytes", "Pushed"]
    print_table(headings, (list(template.values()) for template in templates))


def _print_parts(rendered: dict[str, str]) -> None:
    for part, text in rendered.items():
        if len(rendered) > 1:
            say(f"--- {part}", style="bold")
        # No escape code reaches the terminal, and tabs, line breaks and odd spaces stay.
        typer.echo(_CONTROL.sub(lambda found: printable(found[0]), text).encode())
