"""`sendonce template`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...operations.configuration.tenants import unknown_tenant_warning
from ...operations.templates.files import read_upload
from ...operations.templates.versions import list_templates, push_upload, withdraw_templates
from ..options import Actor, AllVersions, Note, decided_by
from ..output import AsJson, print_table, report, say, warn
from ..settings import open_database
from ..template_options import AsTenant
from .template_preview import show_preview

app = typer.Typer()


@app.command()
def push(
    paths: Annotated[
        list[Path],
        typer.Argument(help="A template, a folder of parts, a brand.json, or a folder of those."),
    ],
    tenant: Annotated[str | None, typer.Option(help="Only for this tenant's mail.")] = None,
    note: Note = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Add versions of templates, layouts and brand values, if every sample still renders."""
    upload = read_upload(paths)
    with open_database() as connection:
        is_first = tenant is not None and not any(
            one["tenant"] for one in list_templates(connection, True, tenant)
        )
        pushed = push_upload(connection, upload, decided_by(actor, note), tenant)
        report(pushed, as_json, _print_pushed)
        if tenant is not None and is_first:
            warn(unknown_tenant_warning(connection, tenant))


@app.command()
def withdraw(
    names: Annotated[
        list[str], typer.Argument(help="A template, a folder of parts, or brand.json.")
    ],
    tenant: Annotated[str, typer.Option(help="Whose own they are.")],
    note: Note = None,
    actor: Actor = None,
) -> None:
    """Withdraw a tenant's own versions. Its new mail gets the shared ones."""
    with open_database() as connection:
        withdraw_templates(connection, names, tenant, decided_by(actor, note))
    for name in names:
        say(f"{name}: withdrawn")


@app.command("list")
def list_versions(
    tenant: AsTenant = None, all_versions: AllVersions = False, as_json: AsJson = False
) -> None:
    """Show the versions that new mail gets."""
    with open_database() as connection:
        templates = list_templates(connection, all_versions, tenant)
    report(templates, as_json, _print_list, "There are no templates.")


app.command("preview")(show_preview)


def _print_pushed(pushed: list[dict[str, Any]]) -> None:
    for one in pushed:
        say(f"{one['name']}: version {one['version']}, {'new' if one['created'] else 'unchanged'}")


def _print_list(templates: list[dict[str, Any]]) -> None:
    print_table(
        ["Name", "Kind", "Owner", "Version", "Text", "HTML", "Other files", "Bytes", "Pushed"],
        (
            (
                one["name"],
                "withdrawn" if one["is_withdrawn"] else one["kind"],
                one["tenant"] or "shared",
                one["version"],
                one["has_text"],
                one["has_html"],
                len(one["other_files"]),
                one["size"],
                one["created_at"],
            )
            for one in templates
        ),
    )
