"""The dead-letter topic as it was written, joined with what has become of each mail since."""

import heapq
import itertools
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from ..store.connection import Connection
from ..store.settings import Names
from ..streams.dead_letters import read_dead_letters
from ..streams.settings import KafkaSettings
from .dead_letters import Selection, states_now

_RECORDS_PER_QUERY = 1000
_NEVER = datetime.min.replace(tzinfo=UTC)


def list_topic(
    connection: Connection, kafka: KafkaSettings, names: Names, selection: Selection, most: int
) -> list[dict[str, Any]]:
    """The newest records first. `state` is today's, and None where no notification is stored."""
    records = (record for record in _joined(connection, kafka, names) if _fits(record, selection))
    return heapq.nlargest(most, records, key=lambda record: record["timestamp"] or _NEVER)


def _joined(connection: Connection, kafka: KafkaSettings, names: Names) -> Iterator[dict[str, Any]]:
    letters = read_dead_letters(kafka, names)
    while batch := list(itertools.islice(letters, _RECORDS_PER_QUERY)):
        today = states_now(connection, (letter.id for letter in batch if letter.id))
        for letter in batch:
            stored = today.get(letter.id, {}) if letter.id else {}
            yield letter.model_dump() | {name: stored.get(name) for name in ("state", "policy")}


def _fits(record: dict[str, Any], selection: Selection) -> bool:
    at = record["timestamp"] or _NEVER
    wanted = {
        "tenant": selection.tenant and unicodedata.normalize("NFC", selection.tenant),
        "reason": selection.reason,
        "policy": selection.policy and selection.policy.lower(),
    }
    return (
        all(value is None or record[name] == value.strip() for name, value in wanted.items())
        and (selection.since is None or at >= selection.since)
        and (selection.until is None or at < selection.until)
    )
