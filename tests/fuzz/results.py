"""What holds for the result of any attempt, whatever the provider said."""

import re

from sendonce.consumers.providers.contract import MAX_NOTE_CHARACTERS, Outcome
from sendonce.consumers.reports import refusal_reports
from sendonce.consumers.witness import as_json

NOT_SENT = (Outcome.TRANSIENT, Outcome.THROTTLED, Outcome.BLOCKED, Outcome.PERMANENT)


def assert_fit_for_the_record(db, *results):
    for result in results:
        # These two become evidence, and the reason is logged.
        assert re.fullmatch(r"[a-z_]*", result.reason or "")
        assert_plain_id(result.provider_message_id)
        assert len(result.note or "") <= MAX_NOTE_CHARACTERS
        assert 0 <= (result.retry_after_seconds or 0) < 10_000
    document = [(result, refusal_reports(result)) for result in results]
    db.execute("SELECT %s::jsonb", [as_json(document)])


def assert_plain_id(provider_message_id):
    assert re.fullmatch(r"[\w.=+/-]{0,200}", provider_message_id or "", re.ASCII)
