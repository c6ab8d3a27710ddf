"""Numbers that grow when they are written out, and times that few languages can read."""

import json
import re
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from sendonce.outbox import Email, enqueue
from sendonce.outbox.model import stored_size
from tests.outbox.mail import DOCUMENT, EMAIL, counts, enqueue_many_sql, enqueue_sql

TEMPLATED = {"from": DOCUMENT["from"], "to": DOCUMENT["to"], "template": "receipt"}
FLOOD = "FLOOD"


def peak_megabytes(db):
    status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@pytest.mark.parametrize(
    ("number", "count"), [("1e100000", 4000), ("0e-16000", 20_000), ("1e308", 200_000)]
)
def test_sql_refuses_a_flood_of_digits_cheaply_in_any_member(db, number, count):
    flood = '{"a": [' + ",".join([number] * count) + "]}"
    members = ["data", "data_shape", "subject", "text", "html", "to", "headers", "template"]
    changes = [{"email": TEMPLATED | {name: FLOOD}} for name in members]
    changes += [{name: FLOOD} for name in ("access", "send_at", "expires_at", "key", "policy")]
    for change in changes:
        items = json.dumps([{"key": "k", "email": DOCUMENT} | change]).replace('"FLOOD"', flood)
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="sendonce: "):
            db.execute("SELECT sendonce.enqueue_many(%s::jsonb)", [items])
    if Path("/proc").is_dir():
        assert peak_megabytes(db) < 150


def test_python_refuses_such_numbers_before_any_sql(db):
    for value in ([1e308] * 40_000, Decimal("1e999999999"), Decimal("NaN"), 10**400):
        with pytest.raises(ValueError, match=r"10 MB|400 digits"):
            Email.from_document(TEMPLATED | {"data": {"a": value}})
    with pytest.raises(ValueError, match="4 kB"):
        enqueue(db, key="k", email=EMAIL, access={"a": [1e308] * 20})

    numbers = [1e308, -1.5e300, 5e-324, -1.25e-7, 1e16, 0.5, 10**30]
    [row] = db.execute("SELECT octet_length(%s::jsonb::text)", [json.dumps(numbers)])
    assert stored_size(numbers) == row["octet_length"]


@pytest.mark.parametrize("field", ["send_at", "expires_at"])
def test_a_time_outside_the_calendar_is_refused(db, field):
    refused = f"(?s){field}.*milliseconds"
    for time in ("61971-04-01T00:00:00Z", "9999-12-31T23:00:00-05:00", "0044-03-15 12:00Z BC"):
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=refused):
            enqueue_sql(db, **{field: time})
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=refused):
            enqueue_many_sql(db, [{"key": "k", "email": DOCUMENT, field: time}])
    late = datetime.max.replace(tzinfo=timezone(timedelta(hours=-5)))
    with pytest.raises(ValueError, match=refused):
        enqueue(db, key="k", email=EMAIL, **{field: late})
    assert not any(counts(db).values())

    for end in (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)):
        assert enqueue(db, key=str(end), email=EMAIL, **{field: end}).created
