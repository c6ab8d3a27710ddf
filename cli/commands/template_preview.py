"""`sendonce template preview`."""

import re
import tempfile
import webbrowser
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ...operations.templates.checks import Checks, Sampled, View, render_process
from ...operations.templates.files import read_with_neighbours, stored_name
from ...operations.templates.versions import preview, stored_template, stored_view
from ...outbox.data import read_data as read_written_data
from ...outbox.data import write_data
from ...outbox.locales import normal_locale, normal_time_zone
from ...store.errors import OperatorError
from ..output import AsJson, printable, report, say
from ..settings import open_database
from ..template_browser import Previewed, write_preview
from ..template_options import AsTenant, Data, Locale, TimeZone, read_data

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Part(StrEnum):
    SUBJECT = "subject"
    TEXT = "text"
    HTML = "html"


def show_preview(
    name: Annotated[str | None, typer.Argument(help="A stored template.")] = None,
    version: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="Default: the newest.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(help="Local files, as if they had been pushed.")
    ] = None,
    tenant: AsTenant = None,
    data: Data = None,
    sample: Annotated[
        str | None, typer.Option(metavar="NAME", help="The data in sample.NAME.json.")
    ] = None,
    locale: Locale = None,
    time_zone: TimeZone = None,
    part: Annotated[
        Part | None, typer.Option(case_sensitive=False, help="Only this, to save in a file.")
    ] = None,
    browser: Annotated[
        bool, typer.Option("--browser", help="Open every locale and sample in a browser.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the browser's pages here instead.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Render a template as a worker would, with its sample or --data. It sends nothing."""
    as_pages = browser or out is not None
    if version is not None and (name is None or folder is not None):
        raise OperatorError("--version needs a stored template's name, and no --folder.")
    if name is None and folder is None and not as_pages:
        raise OperatorError(
            "Give a stored template's name, --folder for local files, or --browser."
        )
    if as_pages and (locale or part or as_json):
        raise OperatorError("The pages show every locale and part. Leave out those options.")
    if data is not None and sample is not None:
        raise OperatorError("Give --data or --sample, not both.")
    locale = _normal(normal_locale, locale, "--locale")
    time_zone = _normal(normal_time_zone, time_zone, "--time-zone")

    templates = _local(folder, name, tenant) if folder else _stored(name, version, tenant)
    if data is not None:
        given = {"--data": write_data(read_data(data))}
        templates = [one._replace(samples=given) for one in templates]
    elif sample is not None:
        templates = [_with_only(one, sample) for one in templates]

    if as_pages:
        _show_pages(templates, tenant, time_zone, out, opens=browser)
        return
    if len(templates) > 1:
        raise OperatorError(f"{folder} gives several templates. Name one, or add --browser.")
    [(sources, samples)] = templates
    first = read_written_data(next(iter(samples.values()), "{}"))
    rendered = preview(sources, first, locale, time_zone)
    if part is not None:
        if part not in rendered:
            raise OperatorError(f"This template has no {part} part.")
        rendered = {part.value: rendered[part]}
    report(rendered, as_json, _print_parts)


def _normal(normalise: Callable[[str], str], typed: str | None, option: str) -> str | None:
    try:
        return None if typed is None else normalise(typed)
    except ValueError as error:
        raise OperatorError(f"{option} {error}.") from None


def _stored(name: str | None, version: int | None, tenant: str | None) -> list[Sampled]:
    with open_database() as connection:
        if name is not None:
            return [stored_template(connection, name, version, tenant)]
        return _templates_in(stored_view(connection, tenant), None)


def _local(folder: Path, name: str | None, tenant: str | None) -> list[Sampled]:
    """Without a tenant it needs no database."""
    upload, only = read_with_neighbours(folder)
    if tenant is None:
        view = View(upload.library)
    else:
        with open_database() as connection:
            shared, own = stored_view(connection, tenant)
        view = View(shared, own.after_pushing(upload.library))
    with render_process() as process:
        Checks(process).require_whole(view, upload.library)
    return _templates_in(view, only if name is None else stored_name(name))


def _templates_in(view: View, name: str | None) -> list[Sampled]:
    names = [one for one in view.names if name in (None, one)]
    if not names:
        raise OperatorError(
            f"There is no template '{name}'." if name else "There are no templates."
        )
    return [view.template(one) for one in names]


def _with_only(template: Sampled, sample: str) -> Sampled:
    wanted = stored_name(sample)
    for file, data in template.samples.items():
        if wanted in (file, file.removesuffix(".json"), file[len("sample.") : -len(".json")]):
            return template._replace(samples={file: data})
    known = ", ".join(template.samples) or "none"
    raise OperatorError(f"{template.sources.name} has no sample '{sample}'. It has: {known}.")


def _show_pages(
    templates: list[Sampled],
    tenant: str | None,
    time_zone: str | None,
    out: Path | None,
    opens: bool,
) -> None:
    folder = out or Path(tempfile.mkdtemp(prefix="sendonce-preview-"))
    with render_process() as process:
        shown = [Previewed(*template, tenant) for template in templates]
        written = write_preview(folder, shown, process, time_zone)
    say(f"{written.mails:,} mails: {written.page}")
    if opens:
        webbrowser.open(written.page.as_uri())
    if written.failures:
        raise OperatorError(f"{written.failures:,} did not render. The pages say why.")


def _print_parts(rendered: dict[str, str]) -> None:
    for part, text in rendered.items():
        if len(rendered) > 1:
            say(f"--- {part}", style="bold")
        # No escape code reaches the terminal, and tabs, line breaks and odd spaces stay.
        typer.echo(_CONTROL.sub(lambda found: printable(found[0]), text).encode())
