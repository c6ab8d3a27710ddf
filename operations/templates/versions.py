"""Templates, parts and brands: shared or a tenant's own, versioned, never changed in place."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from psycopg.types.json import Jsonb

from ...consumers.mail.message import Unsendable, one_line
from ...consumers.mail.templates.process import Job
from ...consumers.mail.templates.sources import PART_FILES, Sources
from ...consumers.template_library import Folder, Library
from ...outbox.data import write_data
from ...store.connection import Connection
from ...store.errors import OperatorError
from ...store.queries import named_queries
from ..decision import Decision
from ..typed import trimmed
from .checks import Checks, Sampled, View, render_process, require_parts
from .files import BRAND_FILE, Upload, stored_name

_QUERIES = named_queries(__file__, "templates")


def push_upload(
    connection: Connection, upload: Upload, decision: Decision, tenant: str | None = None
) -> list[dict[str, Any]]:
    """All or none. Returns each one's `name` and `version`, and whether that was `created`."""
    stored = []
    for name, folder in upload.templates.items():
        require_parts(name, folder)
        plain = {part: folder.files.get(path) for path, part in PART_FILES.items()}
        others = {path: text for path, text in folder.files.items() if path not in PART_FILES}
        stored.append({"name": name, **plain, "files": others, "samples": folder.samples})
    stored += ({"name": name, "files": files} for name, files in upload.parts.items())
    if upload.brand:
        stored.append({"name": BRAND_FILE, "brand": upload.brand._asdict()})

    with _change(connection, tenant, upload.library):
        parameters = {"stored": Jsonb(stored), "tenant": tenant, **vars(decision)}
        return [row["pushed"] for row in connection.execute(_QUERIES["push"], parameters)]


def push_templates(
    connection: Connection,
    templates: Mapping[str, Mapping[str, str | None]],
    decision: Decision,
    tenant: str | None = None,
) -> list[dict[str, Any]]:
    """For templates that are only a `subject`, and `text`, `html` or both."""
    upload = Upload()
    for name, parts in templates.items():
        given = {path: parts.get(part) for path, part in PART_FILES.items()}
        files = {path: text for path, text in given.items() if text is not None}
        upload.templates[stored_name(name)] = Folder(files)
    return push_upload(connection, upload, decision, tenant)


def withdraw_templates(
    connection: Connection, names: Sequence[str], tenant: str, decision: Decision
) -> None:
    """All or none. The tenant's new mail gets the shared ones in their place."""
    with _change(connection, tenant, Library()):
        for name in dict.fromkeys(stored_name(name).rstrip("/") for name in names):
            parameters = {"name": name, "tenant": tenant, **vars(decision)}
            [answer] = connection.execute(_QUERIES["withdraw"], parameters)
            if not answer["withdrawn"]:
                raise OperatorError(
                    f"The tenant '{trimmed(tenant)}' has no '{name}' of its own. "
                    "See `sendonce template list --tenant`."
                )


def list_templates(
    connection: Connection, all_versions: bool = False, tenant: str | None = None
) -> list[dict[str, Any]]:
    """The shared ones, or those that the tenant's mail gets."""
    parameters = {"all_versions": all_versions, "tenant": tenant}
    return connection.execute(_QUERIES["list"], parameters).fetchall()


def stored_view(connection: Connection, tenant: str | None) -> View:
    shared = _library(connection, None)
    return View(shared) if tenant is None else View(shared, _library(connection, tenant))


def stored_template(
    connection: Connection, name: str, version: int | None = None, tenant: str | None = None
) -> Sampled:
    """The newest version, unless one is named. Parts and brand are always the newest."""
    parameters = {"name": stored_name(name), "version": version, "tenant": tenant}
    [found] = connection.execute(_QUERIES["version"], parameters)
    wanted = Library.from_rows(found["rows"])
    if not wanted.templates:
        which = f"'{name}'" if version is None else f"'{name}' with a version {version}"
        raise OperatorError(f"There is no template {which}. See `sendonce template list --all`.")
    shared, own = stored_view(connection, tenant)
    return View(shared, own.after_pushing(wanted)).template(*wanted.templates)


def preview(
    sources: Sources, data: dict[str, Any], locale: str | None = None, time_zone: str | None = None
) -> dict[str, str]:
    """The parts, as a worker would send them."""
    try:
        with render_process() as process:
            rendered = process.render(Job(sources, write_data(data), locale, time_zone)).result()
    except Unsendable as problem:
        raise OperatorError(problem.note) from None
    return rendered | {"subject": one_line(rendered["subject"])}


@contextmanager
def _change(connection: Connection, tenant: str | None, pushed: Library) -> Iterator[None]:
    """A transaction that commits only if every template still works after the block.

    A tenant with no more than a brand is not checked when shared files change. It has every value
    that the shared brand has, and there may be very many such tenants.
    """
    with render_process() as process, connection.transaction():
        connection.execute(_QUERIES["lock"])
        before = stored_view(connection, tenant)
        yield
        after = stored_view(connection, tenant)
        checks = Checks(process)
        checks.require_sound(after, pushed)
        checks.require_unbroken(before, after, tenant and trimmed(tenant))
        if tenant is None and after != before:
            for row in connection.execute(_QUERIES["tenants_with_folders"]):
                own = _library(connection, row["tenant"])
                views = View(before.shared, own), View(after.shared, own)
                checks.require_unbroken(*views, row["tenant"])


def _library(connection: Connection, tenant: str | None) -> Library:
    [found] = connection.execute(_QUERIES["library"], {"tenant": tenant})
    return Library.from_rows(found["rows"])
