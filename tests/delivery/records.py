"""Records under a clock that all but stands still, so no test depends on the machine's speed."""

from datetime import UTC, datetime, timedelta

from psycopg import sql
from psycopg.types.json import Jsonb

from sendonce.sandbox.stack.processes import wait_until
from tests.records import Records

# A sequence, because setting one is seen by every transaction and discards no cached plan.
# The clock still creeps, at a thousandth of real time, as turns go by the microsecond.
STOP_THE_CLOCK = """
    CREATE SEQUENCE public.test_clock MINVALUE 0;
    SELECT setval('public.test_clock', 0);
    CREATE OR REPLACE FUNCTION sendonce.clock() RETURNS timestamptz LANGUAGE sql VOLATILE
    RETURN timestamptz '2030-01-01 09:00Z'
        + pg_sequence_last_value('public.test_clock') * interval '1 millisecond'
        + (clock_timestamp() - {now}) / 1000;
"""


class StillRecords(Records):
    def __init__(self, db):
        super().__init__(db)
        db.execute(sql.SQL(STOP_THE_CLOCK).format(now=datetime.now(UTC)))

    def advance_clock(self, **duration):
        self._clock_offset += timedelta(**duration)
        milliseconds = self._clock_offset // timedelta(milliseconds=1)
        self.db.execute("SELECT setval('public.test_clock', %s)", [milliseconds])

    def pass_time(self, *workers, steps, **step):
        """Move the clock `steps` times, and let each worker run after each move."""
        for _ in range(steps):
            self.advance_clock(**step)
            for worker in workers:
                worker.run()

    def now(self):
        return self.db.execute("SELECT sendonce.clock()").fetchone()["clock"]

    def backoff(self, notification_id):
        """Seconds from the last event to the next attempt."""
        last_event = self.timeline(notification_id)[-1]
        return (self.status(notification_id)["due_at"] - last_event["at"]).total_seconds()

    def attempt_outcomes(self, notification_id):
        return [one["outcome"] for one in self.details(notification_id, "attempt.finished")]

    def count_in_doubt(self):
        query = "SELECT count(*) FROM sendonce.status WHERE in_doubt"
        return self.db.execute(query).fetchone()["count"]

    def changes(self):
        query = "SELECT event FROM sendonce.changes ORDER BY sequence"
        return [row["event"] for row in self.db.execute(query)]

    def cancel(self, key="ORDER-42:receipt", tenant="default"):
        self.db.execute("SELECT sendonce.cancel(%s, %s)", [key, tenant])

    def set_tenant(self, tenant, **limits):
        self.db.execute("SELECT sendonce.set_tenant(%s, %s, 'test', NULL)", [tenant, Jsonb(limits)])

    def add_policy(self, name, **changes):
        """A copy of `default` with the given columns changed. Returns the name."""
        self.db.execute(
            """
            INSERT INTO sendonce.policies OVERRIDING USER VALUE
            SELECT (jsonb_populate_record(policies, %s)).*
            FROM sendonce.policies WHERE name = 'default'
            """,
            [Jsonb({"name": name, **changes})],
        )
        return name

    def wait_for_a_blocked_statement(self, count=1):
        query = """
            SELECT FROM pg_stat_activity
            WHERE datname = current_database() AND wait_event_type = 'Lock'
        """
        wait_until(lambda: self.db.execute(query).rowcount >= count, "a wait for a lock", 10)
