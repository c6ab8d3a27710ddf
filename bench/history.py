"""Fills a database with a day of closed mail, far faster than sending it would."""

from bench.rig import Run
from sendonce.store.queries import named_queries

_QUERIES = named_queries(__file__, "history")
_TABLES = ("identities", "notifications", "contents", "recipients", "evidence", "activity")


def store_history(run: Run, count: int) -> None:
    """Mail of `tenant-0` to `tenant-999`, about 1% of it quarantined, with short bodies.

    Its IDs are random, not derived from its keys.
    """
    with run.db.transaction():
        run.db.execute("SET LOCAL work_mem = '256MB'; SET LOCAL jit = off")
        run.db.execute(_QUERIES["plan"], {"count": count})
        for table in _TABLES:
            run.db.execute(_QUERIES[table])
    run.db.execute(_QUERIES["analyse"])
    run.db.execute("ANALYZE sendonce.identities, sendonce.contents, sendonce.evidence")
