"""Claims among many tenants: what they read, and who gets their slots."""

from collections import Counter

import pytest
from psycopg.types.json import Jsonb

from tests.records import EMAIL

WORKER = """
    SELECT %s || jsonb_build_object('release', release, 'server_run', sendonce.server_run()) AS own
    FROM sendonce.schema_version
"""
ROWS_READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) AS count
    FROM pg_class
    WHERE relnamespace = 'sendonce'::regnamespace AND relname ~ '^(queues|turns)'
"""
TENANTS_WITH_ONE_HASH = """
    SELECT array_agg(name) AS names
    FROM generate_series(1, 400000) AS number, concat('shop-', number) AS name
    GROUP BY hashtext(name)
    HAVING count(*) = 2
    LIMIT 1
"""


class Session:
    """A worker's calls, on one connection, which keeps the plans that it has made."""

    def __init__(self, db):
        self._db = db
        provider = {"name": "main", "fingerprint": "-", "rate": 1e9, "key_window": "1 day"}
        own = {"name": "one", "lease_seconds": 60, "recovery_seconds": 0, "starts_at_once": True}
        own |= {"is_behind": True, "providers": [provider | {"batch_size": 1, "is_default": True}]}
        self._worker = Jsonb(db.execute(WORKER, [Jsonb(own)]).fetchone()["own"])

    def enqueue(self, prefix, tenants, each, **options):
        items = [
            {"key": f"{prefix}-{number}", "email": EMAIL, "tenant": tenant, **options}
            for tenant in tenants
            for number in range(each)
        ]
        self._db.execute("SELECT FROM sendonce.enqueue_many(%s)", [Jsonb(items)])

    def queue_new_mail(self):
        refs = "ARRAY(SELECT ref FROM sendonce.notifications WHERE place = 'new')"
        with self._db.transaction():
            self._db.execute("SET LOCAL search_path = sendonce")
            self._db.execute(f"SELECT put_in_queue({refs})")

    def claim(self, slots):
        """The tenant of each mail that it took."""
        query = """
            SELECT tenant
            FROM sendonce.claim(%s, gen_random_uuid(), '{}', true, %s), unnest(leases)
        """
        return [row["tenant"] for row in self._db.execute(query, [self._worker, slots])]

    def sweep(self):
        self._db.execute("SELECT sendonce.sweep(%s)", [self._worker])


@pytest.fixture
def session(db, records):
    return Session(db)


def shops(first, count):
    return [f"shop-{number}" for number in range(first, first + count)]


@pytest.mark.parametrize("tenants_at_first", [0, 1, 20])
def test_plans_made_for_few_tenants_read_little_of_many(session, records, db, tenants_at_first):
    def work(prefix):
        session.enqueue(prefix, shops(0, 5) + shops(5000, 5), each=2)
        records.advance_clock(milliseconds=100)
        session.sweep()
        return session.claim(5)

    # An analysis would discard the plans.
    for table in ("queues", "turns"):
        db.execute(f"ALTER TABLE sendonce.{table} SET (autovacuum_enabled = false)")
    session.enqueue("few", shops(0, tenants_at_first), each=3)
    session.queue_new_mail()
    db.execute("ANALYZE")
    for number in range(3):
        work(f"early-{number}")

    session.enqueue("many", shops(0, 2000), each=2)
    session.queue_new_mail()
    with db.transaction():
        before = db.execute(ROWS_READ).fetchone()["count"]
        assert len(work("late")) == 5
        assert 0 < db.execute(ROWS_READ).fetchone()["count"] - before < 500


def test_the_oldest_backlog_does_not_get_every_odd_slot(session):
    session.enqueue("mail", ["early", "late"], each=200)
    session.queue_new_mail()
    taken = Counter(tenant for _ in range(80) for tenant in session.claim(3))
    assert taken.total() == 240
    # Each is sure of 80. Of 80 lots, fewer than 10 fall to one side once in 10^12 runs.
    assert min(taken["early"], taken["late"]) >= 90


@pytest.mark.parametrize("count", [8, 20, 45])
def test_tenants_share_evenly_what_urgent_mail_leaves(session, count):
    session.enqueue("urgent", ["urgent"], each=40 * count, policy="urgent")
    session.enqueue("normal", shops(0, count), each=10)
    session.queue_new_mail()
    taken = Counter()
    while taken.total() - taken["urgent"] < 3 * count:
        taken.update(session.claim(count))
    assert {taken[tenant] for tenant in shops(0, count)} <= {2, 3, 4}


def test_a_turn_that_stands_twice_gains_its_tenant_nothing(session, db):
    session.enqueue("mail", ["doubled", "one", "other"], each=100)
    session.queue_new_mail()
    db.execute("INSERT INTO sendonce.turns SELECT * FROM sendonce.turns WHERE tenant = 'doubled'")
    taken = Counter(tenant for _ in range(60) for tenant in session.claim(2))
    assert db.execute("SELECT FROM sendonce.turns").rowcount == 3
    assert len(taken) == 3
    assert max(taken.values()) - min(taken.values()) <= 3


def test_tenants_whose_names_have_one_hash_each_get_their_turn(session, records, db):
    one, other = db.execute(TENANTS_WITH_ONE_HASH).fetchone()["names"]
    session.enqueue("mail", [one, other, "third"], each=10)
    session.queue_new_mail()
    assert Counter(session.claim(1)[0] for _ in range(9)) == {one: 3, other: 3, "third": 3}

    records.set_tenant(one, paused=True)
    assert Counter(session.claim(100)) == {other: 7, "third": 7}
