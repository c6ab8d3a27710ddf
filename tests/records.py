"""Puts mail into a test's database, reads what became of it, and moves the database's clock."""

from datetime import timedelta

from psycopg import sql
from psycopg.types.json import Jsonb

from sendonce.outbox import Email, enqueue
from sendonce.sandbox.stack.processes import wait_until

EMAIL = {
    "from": "Shop <orders@shop.example>",
    "to": ["kim@mail.example"],
    "subject": "Your receipt",
    "text": "Thank you.",
}


def held_by(provider):
    """The notification IDs in a stand-in's ledger, sorted, a duplicate twice."""
    return sorted(row.notification_id for row in provider.ledger())


class Records:
    def __init__(self, db):
        self.db = db
        self._clock_offset = timedelta()

    def enqueue(self, key="ORDER-42:receipt", email=None, **options):
        """Return the ID as text. `email` holds changes to a plain receipt."""
        document = Email.from_document(EMAIL | (email or {}))
        return str(enqueue(self.db, key=key, email=document, **options).id)

    def enqueue_many(self, count, prefix="key", email=None, **options):
        """By SQL, in one transaction. `options` are in their JSON form."""
        items = [
            {"key": f"{prefix}-{number}", "email": EMAIL | (email or {}), **options}
            for number in range(count)
        ]
        rows = self.db.execute("SELECT id::text FROM sendonce.enqueue_many(%s)", [Jsonb(items)])
        return [row["id"] for row in rows]

    def status(self, notification_id):
        query = "SELECT * FROM sendonce.status WHERE id = %s"
        return self.db.execute(query, [notification_id]).fetchone()

    def outcome(self, notification_id):
        status = self.status(notification_id)
        return status["state"], status["reason"]

    def timeline(self, notification_id):
        query = "SELECT * FROM sendonce.timeline WHERE notification_id = %s"
        return self.db.execute(query, [notification_id]).fetchall()

    def events(self, notification_id):
        return [row["event"] for row in self.timeline(notification_id)]

    def details(self, notification_id, event):
        return [row["detail"] for row in self.timeline(notification_id) if row["event"] == event]

    def states(self):
        query = "SELECT state, count(*) FROM sendonce.status GROUP BY state"
        return {row["state"]: row["count"] for row in self.db.execute(query)}

    def wait_for(self, notification_id, state, timeout=30):
        wait_until(lambda: self.status(notification_id)["state"] == state, state, timeout)
        return self.status(notification_id)

    def wait_for_states(self, timeout=60, **counts):
        wait_until(lambda: self.states() == counts, f"the states {counts}", timeout)

    def advance_clock(self, **duration):
        self._clock_offset += timedelta(**duration)
        self.db.execute(
            sql.SQL(
                "CREATE OR REPLACE FUNCTION sendonce.clock() RETURNS timestamptz LANGUAGE sql "
                "VOLATILE RETURN clock_timestamp() + make_interval(secs => {})"
            ).format(self._clock_offset.total_seconds())
        )
