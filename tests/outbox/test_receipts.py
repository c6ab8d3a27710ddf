"""What a call says about the mail that it met, and that it says "unknown" where it cannot know."""

import pickle
from datetime import UTC, datetime, timedelta
from uuid import UUID

import psycopg
import pytest
from psycopg import IsolationLevel

from sendonce.operations.configuration.policies import set_policy
from sendonce.operations.decision import Decision
from sendonce.outbox import Notification, cancel, cancel_group, enqueue, enqueue_many, reschedule
from tests.outbox.mail import EMAIL, enqueue_sql

LATER = datetime.now(UTC) + timedelta(days=30)
OTHER_TERMS = {
    "policy": "bulk",
    "send_at": LATER,
    "expires_at": LATER,
    "group_name": "g",
    "correlation_id": "c",
    "replace_key": "r",
}


@pytest.fixture
def limited(db):
    limit = {"recipient_limit": 2, "recipient_window": timedelta(hours=1)}
    set_policy(db, "limited", limit, Decision("ops", "A test"))
    return "limited"


def test_a_repeat_names_the_arguments_that_differ(db):
    def differs(key, **terms):
        return enqueue(db, key=key, email=EMAIL, **terms).differs

    assert differs("plain") == differs("plain", policy=" Default") == ()
    for name, value in OTHER_TERMS.items():
        assert differs("plain", **{name: value}) == (name,)
    assert differs("full", **OTHER_TERMS) == differs("full", **OTHER_TERMS) == ()
    assert differs("full") == tuple(OTHER_TERMS)
    reschedule(db, key="plain", send_at=LATER)
    assert differs("plain", send_at=LATER) == ()


def test_mail_that_is_already_withdrawn_or_over_its_limit(db, limited):
    def receipts(keys, **terms):
        return enqueue_many(db, [Notification(key=key, email=EMAIL, **terms) for key in keys])

    cancel(db, key="a")
    cancel_group(db, group_name="g")
    assert [one.cancelled for one in receipts("abab")] == [True, False, True, False]
    assert [one.cancelled for one in receipts("c", group_name="g")] == [True]
    assert [one.cancelled for one in receipts("defd", replace_key="r")] == [True, True, False, True]

    assert not any(one.over_limit for one in receipts("ghi", policy=limited, replace_key="s"))
    assert [one.over_limit for one in receipts("jk", policy=limited)] == [False, True]
    assert receipts("l", policy=limited, tenant="acme")[0].over_limit is False
    assert receipts("m", policy=limited, send_at=LATER)[0].over_limit is False
    international = EMAIL.model_copy(update={"to": "kim@münchen.example"})
    assert enqueue(db, key="n", email=international, policy=limited).over_limit is None


@pytest.mark.parametrize("level", list(IsolationLevel)[1:])
def test_serializable_reads_nothing_and_says_unknown(db, database_url, limited, level):
    enqueue(db, key="k", email=EMAIL, tenant="acme", group_name="g")
    with psycopg.connect(database_url) as application:
        application.isolation_level = level
        repeat = enqueue(application, key="k", email=EMAIL, tenant="acme")
        new = enqueue(application, key="new", email=EMAIL, policy=limited, replace_key="r")
        matches = [
            match
            for tenant in (None, "acme")
            for match in (
                reschedule(application, key="k", tenant=tenant, send_at=LATER),
                cancel(application, key="k", tenant=tenant),
                cancel_group(application, group_name="g", tenant=tenant),
            )
        ]
        matches.append(reschedule(application, key="k", tenant="acme", send_at=LATER))
        watched = (
            "SELECT relation::regclass::text FROM pg_locks WHERE mode = 'SIReadLock' AND pid = %s"
        )
        read = {row["relation"] for row in db.execute(watched, [application.info.backend_pid])}

    facts = (repeat.differs, repeat.cancelled, new.cancelled, new.over_limit)
    found = [(match.matched, match.state) for match in matches]
    if level == IsolationLevel.SERIALIZABLE:
        assert (facts, found) == ((None,) * 4, [(None, None)] * 7)
        settings = ("sendonce.secret", "sendonce.policies", "sendonce.installation")
        assert read
        assert [name for name in read if not name.startswith(settings)] == []
    else:
        assert facts == (("group_name",), False, False, False)
        assert found[:3] == [(False, None)] * 3
        assert found[3:] == [(True, "queued"), (True, "queued"), (True, None), (True, "cancelled")]


def test_a_match_is_still_the_id(db):
    mail = enqueue(db, key="k", email=EMAIL).id
    match = cancel(db, key="k")
    copy = pickle.loads(pickle.dumps(match))
    assert isinstance(match, UUID)
    assert {match, match.id, copy} == {mail}
    assert (str(match), copy.matched, copy.state) == (str(mail), True, "queued")
    assert db.execute("SELECT FROM sendonce.status WHERE id = %s", [match]).rowcount == 1


def test_sql_that_has_no_column_for_it_gets_a_notice(db):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    assert list(enqueue_sql(db, "k", tenant="acme")) == ["id", "created", "conflict"]
    db.execute(
        "SELECT sendonce.cancel('k'), sendonce.cancel_group('g'), sendonce.cancel('k', 'acme')"
    )
    enqueue_sql(db, "k", tenant="acme", send_at=LATER, replace_key="r")
    assert notices == [
        "sendonce: this tenant has no mail with this key so far",
        "sendonce: this tenant has no mail in this group so far",
        "sendonce: the key was used before, and its mail keeps its first send_at, replace_key",
        "sendonce: the mail is already cancelled or replaced",
    ]


def test_bad_input_names_its_field(db):
    for call, message in {
        "reschedule('k')": "send_at is required",
        "reschedule('k', send_at => 'infinity')": "send_at must be finite",
        "reschedule(' ', send_at => now())": "key must have",
    }.items():
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=message):
            db.execute(f"SELECT sendonce.{call}")
    with pytest.raises(ValueError, match="needs a time zone"):
        reschedule(db, key="k", send_at=LATER.replace(tzinfo=None))
    for bad in (" ", "x" * 257, "a\nb"):
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="replace_key must"):
            enqueue_sql(db, replace_key=bad)
        with pytest.raises(ValueError, match="replace_key"):
            enqueue(db, key="k", email=EMAIL, replace_key=bad)
