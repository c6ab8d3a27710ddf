"""Leaves in a campaign's folder what is needed to explain a broken promise, or a failed judge."""

import gzip
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from typing import Any

import orjson
import psycopg

from sendonce.sandbox.checker import Verdict
from sendonce.sandbox.timing import Terms

from .providers import Providers
from .queries import QUERIES

_MAILS_EXPLAINED = 200


def keep_broken_promises(
    verdict: Verdict,
    terms: Terms,
    providers: Providers,
    connection: psycopg.Connection,
    folder: Path,
) -> None:
    """A file for each, with all its IDs, and for the first of them all that anybody recorded."""
    changes = [change for (change,) in connection.execute(QUERIES["changes"])]
    _write(folder / "changes.json", changes)
    broken = {promise: sorted(ids) for promise, ids in vars(verdict.faults).items() if ids}
    if not broken:
        return
    wanted = {mail for ids in broken.values() for mail in ids[:_MAILS_EXPLAINED]}
    seen = _seen_by_providers(providers, wanted)
    tables = {name: table for name, table in vars(terms).items() if isinstance(table, dict)}
    for promise, ids in broken.items():
        mails = {
            mail: {
                "terms": {name: table[mail] for name, table in tables.items() if mail in table},
                "status": connection.execute(QUERIES["status"], [mail]).fetchone(),
                "timeline": connection.execute(QUERIES["timeline"], [mail]).fetchall(),
                "at_providers": seen[mail],
            }
            for mail in ids[:_MAILS_EXPLAINED]
        }
        spans = {name: getattr(terms, name) for name in ("freezes", "clock_steps", "holds")}
        _write(folder / f"{promise}.json", {"mails": mails, "ids": ids, **spans})


def keep_records(records: dict[str, Any], providers: Providers, url: str, folder: Path) -> None:
    """All that the checker reads, so that a run whose judge failed can still be judged."""
    for name, record in records.items():
        _write(folder / f"{name}.json", record)
    for kind, stand_in in providers.stand_ins.items():
        _write(folder / f"ledger-{kind}.json", providers.copies(kind))
        if kind != "smtp":
            _write(folder / f"requests-{kind}.json", stand_in.requests())
    with psycopg.connect(url) as connection:
        for view in ("status", "history"):
            with (
                gzip.open(folder / f"{view}.csv.gz", "wb", compresslevel=1) as file,
                connection.cursor().copy(QUERIES[f"copy_{view}"]) as rows,
            ):
                file.writelines(rows)


def _seen_by_providers(providers: Providers, wanted: set[str]) -> dict[str, list[dict[str, Any]]]:
    seen = defaultdict(list)
    for kind, stand_in in providers.stand_ins.items():
        for copy in providers.copies(kind):
            if copy.notification_id in wanted:
                seen[copy.notification_id].append({kind: "accepted", "id": copy.id, "at": copy.at})
        for request in [] if kind == "smtp" else stand_in.requests():
            for mail in wanted.intersection(request.notification_ids):
                seen[mail].append(
                    {
                        kind: "request",
                        "at": request.at,
                        "key": request.idempotency_key,
                        "members": len(request.notification_ids),
                        "status": request.status,
                        "fault": request.fault,
                    }
                )
    return seen


def _write(path: Path, document: Any) -> None:
    if isinstance(document, Terms):
        document = {field.name: getattr(document, field.name) for field in fields(document)}
    path.write_bytes(orjson.dumps(document, default=list, option=orjson.OPT_INDENT_2))
