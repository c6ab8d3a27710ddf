"""Moves the dead letters of one replay to their newest templates, layouts and brands."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any
from uuid import UUID

from ...consumers.mail.templates.process import Job, RenderProcess
from ...consumers.template_library import Library, sources_of
from ...store.connection import Connection
from ...store.queries import named_queries

_QUERIES = named_queries(__file__, "templates")
_LIBRARIES_KEPT = 32


class TemplateMoves:
    """It counts as it goes."""

    def __init__(self, connection: Connection, process: RenderProcess) -> None:
        self._connection = connection
        self._process = process
        self._library = lru_cache(_LIBRARIES_KEPT)(self._load)
        self.verdicts: Counter[str] = Counter()
        self.failures = 0
        self.first_failure: str | None = None

    def move(self, replay: Mapping[str, Any]) -> list[dict[str, Any]]:
        """`replay` has the parameters of one batch, and this belongs in its transaction."""
        moves = self._connection.execute(_QUERIES["move"], replay).fetchall()
        self.verdicts.update(move["verdict"] for move in moves)
        return moves

    def count_failures(self, moves: Sequence[Mapping[str, Any]]) -> None:
        """Renders what a worker would have to."""
        by_pin: dict[tuple[int | None, ...], list[UUID]] = {}
        for move in moves:
            if not move["is_rendered"]:
                by_pin.setdefault(tuple(move["pin"]), []).append(move["ref"])
        for pin, refs in by_pin.items():
            pinned, shared, own = map(self._library, pin)
            [(name, template)] = pinned.templates.items()
            sources = sources_of(name, template, shared, own)
            # Row by row, as one mail's data can be megabytes.
            with self._connection.transaction():
                for row in self._connection.cursor().stream(_QUERIES["data"], {"refs": refs}):
                    job = Job(sources, row["data"] or "{}", row["locale"], row["time_zone"])
                    if note := self._process.render(job).note:
                        self.failures += 1
                        self.first_failure = self.first_failure or note

    def _load(self, pinned_id: int | None) -> Library:
        [found] = self._connection.execute(_QUERIES["pinned_library"], {"id": pinned_id})
        return Library.from_rows(found["rows"] or ())
