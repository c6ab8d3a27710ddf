"""Templates: named, versioned and never changed in place."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from ..consumers.mail.message import Unsendable, one_line
from ..consumers.mail.templates.template import Template
from ..outbox.data import write_data
from ..store.connection import Connection
from ..store.errors import OperatorError
from ..store.queries import named_queries
from .decision import Decision

# Of `subject`, and of `text`, `html` or both.
Sources = Mapping[str, str | None]

_QUERIES = named_queries(__file__, "templates")


def push_templates(
    connection: Connection, templates: Mapping[str, Sources], decision: Decision
) -> list[dict[str, Any]]:
    """All or none. Returns each one's `name` and `version`, and whether that was `created`."""
    for name, sources in templates.items():
        try:
            Template(sources)
        except Unsendable as problem:
            raise OperatorError(f"Template {name}, {problem.note}") from None
    pushed = []
    with connection.transaction():
        for name, sources in templates.items():
            parameters = {"name": name, "text": None, "html": None, **sources, **vars(decision)}
            [answer] = connection.execute(_QUERIES["push"], parameters)
            pushed.append(answer["pushed"])
    return pushed


def list_templates(connection: Connection, all_versions: bool = False) -> list[dict[str, Any]]:
    return connection.execute(_QUERIES["list"], {"all_versions": all_versions}).fetchall()


def stored_sources(connection: Connection, name: str, version: int | None = None) -> Sources:
    """Of the newest version, unless one is named."""
    sources = connection.execute(_QUERIES["sources"], {"name": name, "version": version}).fetchone()
    if sources is None:
        wanted = f"'{name}'" if version is None else f"'{name}' with a version {version}"
        raise OperatorError(f"There is no template {wanted}. See `sendonce template list --all`.")
    return sources


def preview(sources: Sources, data: dict[str, Any]) -> dict[str, str]:
    """The parts, as a worker would send them."""
    try:
        rendered = Template(sources).render(write_data(data))
    except Unsendable as problem:
        raise OperatorError(problem.note) from None
    return rendered | {"subject": one_line(rendered["subject"])}


class TemplateMoves:
    """Moves the dead letters of one replay to their newest versions, and counts as it goes."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._templates: dict[int, Template] = {}
        self.verdicts: Counter[str] = Counter()
        self.failures = 0
        self.first_failure: str | None = None

    def move(self, replay: Mapping[str, Any]) -> list[dict[str, Any]]:
        """`replay` has the parameters of one batch, and this belongs in its transaction."""
        moves = self._connection.execute(_QUERIES["move"], replay).fetchall()
        self.verdicts.update(move["verdict"] for move in moves)
        return moves

    def rehearse(self, moves: Sequence[Mapping[str, Any]]) -> None:
        """Render what a worker would have to, and count the failures."""
        by_template: dict[int, list[UUID]] = {}
        for move in moves:
            if not move["is_rendered"]:
                by_template.setdefault(move["template_id"], []).append(move["id"])
        for template_id, ids in by_template.items():
            template = self._template(template_id)
            # Row by row, as one mail's data can be megabytes.
            with self._connection.transaction():
                for row in self._connection.cursor().stream(_QUERIES["data"], {"ids": ids}):
                    self._try_rendering(template, row["data"])

    def _try_rendering(self, template: Template, data: str | None) -> None:
        try:
            template.render(data)
        except Unsendable as problem:
            self.failures += 1
            self.first_failure = self.first_failure or problem.note

    def _template(self, template_id: int) -> Template:
        if template_id not in self._templates:
            [sources] = self._connection.execute(_QUERIES["sources_by_id"], {"id": template_id})
            self._templates[template_id] = Template(sources)
        return self._templates[template_id]
