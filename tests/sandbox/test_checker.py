from collections import Counter
from datetime import UTC, datetime

import pytest

from sendonce.sandbox.checker import (
    Announcements,
    Application,
    Event,
    Status,
    announcement,
    check,
    compare,
)
from sendonce.sandbox.provider.client import Accepted, LoggedRequest
from sendonce.sandbox.timing import Terms

ENQUEUED = ("message.accepted", {})
STARTED = ("attempt.started", {"via": "stream", "provider": "main", "attempt_id": "1"})
RETRIED = ("attempt.started", {"via": "sweep", "provider": "main", "attempt_id": "2"})
NO_REPLY = ("attempt.finished", {"attempt_id": "1", "outcome": "unknown"})
RESTORED = ("message.restored", {"provider": "main"})
REPORTED = ("delivery.reported", {})
RISK_TAKEN = ("message.replayed", {"accepted_duplicate_risk": True})
REPLAYED = ("message.replayed", {"accepted_duplicate_risk": False})
CLOSED = ("message.closed", {"state": "accepted", "in_doubt": False})
ACCEPTED = Status("a", "accepted", None, False, "a-0")


def quarantined(in_doubt):
    detail = {"state": "quarantined", "reason": "why", "in_doubt": in_doubt}
    return {
        "status": Status("a", "quarantined", "why", in_doubt, None),
        "events": [ENQUEUED, STARTED, ("message.closed", detail)],
    }


def withdrawn(state, **terms):
    detail = {"state": state, "reason": "why", "in_doubt": False}
    return {
        "copies": 0,
        "status": Status("a", state, "why", False, None),
        "events": [ENQUEUED, ("message.closed", detail)],
        "terms": Terms(**terms),
    }


def mail(notification_id, copy=0):
    return Accepted(f"{notification_id}-{copy}", notification_id, None, 0, "", [], "")


def judge(
    committed="a",
    rolled_back="",
    copies=1,
    status=ACCEPTED,
    events=(ENQUEUED, STARTED, CLOSED),
    terms=None,
    requests=(),
    forgotten="",
    announcements=None,
):
    """One notification, "a", by default sent once and fully explained."""
    return compare(
        Application(set(committed), set(rolled_back), set(forgotten)),
        [mail("a", copy) for copy in range(copies)],
        [status] if status else [],
        [Event("a", *event, datetime.fromtimestamp(100, UTC)) for event in events],
        terms,
        [
            LoggedRequest(at, key, "", status, notification_ids=[*members])
            for at, (key, members, status) in enumerate(requests)
        ],
        announcements,
    )


def told(*events, **span):
    taken = Counter(announcement("a", *event) for event in events)
    return {"announcements": Announcements(taken, **span)}


def proven(proof):
    return ("message.closed", CLOSED[1] | {"proof": proof})


def freed(copies):
    closed = ("message.closed", {"state": "cancelled", "reason": "why", "in_doubt": True})
    return {
        "copies": copies,
        "status": Status("a", "cancelled", "why", False, None),
        "events": [ENQUEUED, STARTED, closed, ("doubt.cleared", {})],
    }


def moved_after(*requests):
    return {"requests": [*requests, ("new", "a", 200)]}


NO_TRACE = {"status": None, "events": []}
SENT_AGAIN_AT_RISK = {"copies": 2, "events": [ENQUEUED, RISK_TAKEN, STARTED, CLOSED]}
FORGOTTEN = {"committed": "", "forgotten": "a", **NO_TRACE}
BOUNCED = {
    "status": ACCEPTED._replace(delivery="bounced"),
    "events": [ENQUEUED, STARTED, CLOSED, REPORTED],
}
CLOSED_TWICE = {"events": [*quarantined(in_doubt=False)["events"], REPLAYED, RETRIED, CLOSED]}
TOLD_ACCEPTED = ("message.closed", "accepted")
CASES = {
    "sent once": ({}, []),
    "rolled back": ({"committed": "", "rolled_back": "a", "copies": 0, **NO_TRACE}, []),
    "rolled back, then committed": ({"rolled_back": "a"}, []),
    "visibly refused": ({"copies": 0, **quarantined(in_doubt=False)}, []),
    "sent, and closed in doubt": (quarantined(in_doubt=True), []),
    "vanished": ({"copies": 0, **NO_TRACE}, ["lost"]),
    "called accepted, never sent": ({"copies": 0}, ["lost", "unexplained"]),
    "sent twice": ({"copies": 2}, ["duplicated"]),
    "twice, risk taken": (SENT_AGAIN_AT_RISK, []),
    "twice, and the operator agrees": (
        SENT_AGAIN_AT_RISK | {"terms": Terms(risks_accepted={"a": 1})},
        [],
    ),
    "twice, risk taken by no operator": (SENT_AGAIN_AT_RISK | {"terms": Terms()}, ["duplicated"]),
    "twice, risk not taken": (
        {"copies": 2, "events": [ENQUEUED, REPLAYED, STARTED, CLOSED]},
        ["duplicated"],
    ),
    "three times, risk taken once": (
        {"copies": 3, "events": [ENQUEUED, RISK_TAKEN, STARTED, CLOSED]},
        ["duplicated"],
    ),
    "rolled back, but sent": (
        {"committed": "", "rolled_back": "a", **NO_TRACE},
        ["sent_though_rolled_back"],
    ),
    "unknown to the application": ({"committed": ""}, ["sent_though_rolled_back", "unexplained"]),
    "still queued": ({"copies": 0, "status": ACCEPTED._replace(state="queued")}, ["stuck"]),
    "still attempting": ({"status": ACCEPTED._replace(state="attempting")}, ["stuck"]),
    "no beginning": ({"events": [STARTED, CLOSED]}, ["unexplained"]),
    "no attempt": ({"events": [ENQUEUED, CLOSED]}, ["unexplained"]),
    "no ending": ({"events": [ENQUEUED, STARTED]}, ["unexplained"]),
    "attempted after its end": ({"events": [ENQUEUED, STARTED, CLOSED, RETRIED]}, ["unexplained"]),
    "another ending": ({"events": quarantined(in_doubt=True)["events"]}, ["unexplained"]),
    "wrong provider ID": ({"status": ACCEPTED._replace(provider_message_id="b")}, ["unexplained"]),
    "cancelled as asked": (withdrawn("cancelled", cancelled_at={"a": 1}), []),
    "cancelled unasked": (withdrawn("cancelled", expires_at={"a": 1}), ["unexplained"]),
    "expired as asked": (withdrawn("expired", expires_at={"a": 1}), []),
    "access denied": (withdrawn("expired", denied_at={"a": 1}), []),
    "expired unasked": (withdrawn("expired", cancelled_at={"a": 1}), ["unexplained"]),
    "cancelled in doubt, then freed": (freed(copies=0), []),
    "freed, though it was sent": (freed(copies=1), ["unexplained"]),
    "repeated under its key": (moved_after(("new", "ab", 500)), []),
    "new key after a refusal": (moved_after(("old", "ab", 429)), []),
    "new key after a 500": (moved_after(("old", "ab", 500)), ["regrouped"]),
    "new key after no reply": (moved_after(("old", "ab", None)), ["regrouped"]),
    "new key after a 200 without it": (moved_after(("old", "ab", 500), ("old", "b", 200)), []),
    "new key after a conflict": (moved_after(("old", "ab", 500), ("old", "b", 409)), ["regrouped"]),
    "new key before the 200": (
        {"requests": [("old", "ab", 500), ("new", "a", 200), ("old", "b", 200)]},
        ["regrouped"],
    ),
    "no key after a 500": ({"requests": [("old", "ab", 500), (None, "a", 200)]}, ["regrouped"]),
    "new key, risk taken": (SENT_AGAIN_AT_RISK | moved_after(("old", "ab", None)), []),
    "two new keys, risk taken once": (
        SENT_AGAIN_AT_RISK | moved_after(("old", "ab", None), ("next", "a", None)),
        ["regrouped"],
    ),
    "sent, but called refused": (quarantined(in_doubt=False), ["unexplained"]),
    "lost in a failover, and never sent": (FORGOTTEN | {"copies": 0}, []),
    "lost in a failover, and sent": (FORGOTTEN, []),
    "lost in a failover, and sent twice": (FORGOTTEN | {"copies": 2}, ["duplicated"]),
    "its attempt lost, then proven": ({"events": [ENQUEUED, RESTORED, proven("lookup")]}, []),
    "announced": (told(TOLD_ACCEPTED), []),
    "never announced": (told(), ["unannounced"]),
    "announced as something else": (told(("message.closed", "failed")), ["unannounced"]),
    "closed before events were on": (told(since=101), []),
    "one of two closings announced": (CLOSED_TWICE | told(TOLD_ACCEPTED), ["unannounced"]),
    "bounce announced": (BOUNCED | told(TOLD_ACCEPTED, ("delivery.reported", "bounced")), []),
    "bounce not announced": (
        BOUNCED | told(TOLD_ACCEPTED, ("delivery.reported", "sent")),
        ["unannounced"],
    ),
    "bounce reported after the end": (BOUNCED | told(TOLD_ACCEPTED, until=99), []),
}


@pytest.mark.parametrize("case", CASES)
def test_each_fault_is_counted_under_its_own_name(case):
    changes, expected = CASES[case]
    verdict = judge(**changes)
    found = {name: count for name, count in verdict.faults.counts().items() if count}
    assert found == dict.fromkeys(expected, 1)
    assert verdict.holds == (not expected)


def test_reports_states_doubt_and_the_first_path():
    verdict = judge(**quarantined(in_doubt=True))
    assert (verdict.states, verdict.in_doubt) == ({"quarantined": 1}, 1)
    assert judge(events=[ENQUEUED, STARTED, RETRIED, CLOSED]).paths == {"stream": 1}


IN_DOUBT = [ENQUEUED, STARTED, NO_REPLY]


@pytest.mark.parametrize(
    ("changes", "ends"),
    [
        ({"events": [*IN_DOUBT, RETRIED, CLOSED]}, ["repeat"]),
        ({"events": [*IN_DOUBT, proven("event")]}, ["event"]),
        ({"events": [ENQUEUED, RESTORED, proven("lookup")]}, ["lookup"]),
        (freed(copies=0), ["withdrawn"]),
        (quarantined(in_doubt=True) | {"copies": 0}, ["left"]),
        (quarantined(in_doubt=True), ["left", "left_but_sent"]),
    ],
)
def test_counts_for_each_provider_what_became_of_doubt(changes, ends):
    expected = {"main": dict.fromkeys(["arose", *ends], 1)}
    verdict = judge(**changes)
    assert (verdict.doubt, verdict.doubt_of_bad_neighbours) == (expected, {})
    verdict = judge(**changes, terms=Terms(bad_neighbours={"default"}))
    assert (verdict.doubt, verdict.doubt_of_bad_neighbours) == ({}, expected)


def test_mail_that_was_never_in_doubt_counts_as_none():
    assert judge().doubt == judge(**quarantined(in_doubt=False), copies=0).doubt == {}


def test_finds_one_duplicate_among_200_000():
    ids = [str(number) for number in range(200_000)]
    verdict = compare(
        Application(set(ids), set()),
        [*map(mail, ids), mail("7", copy=1)],
        (Status(one, "accepted", None, False, f"{one}-0") for one in ids),
        (Event(one, *event) for event in (ENQUEUED, STARTED, CLOSED) for one in ids),
    )
    assert verdict.faults.duplicated == {"7"}
    assert sum(verdict.faults.counts().values()) == 1
    assert verdict.states == {"accepted": 200_000}


def test_reads_the_real_views_and_ledger(installation, records, provider):
    application = Application(set(records.enqueue_many(3)), set())
    waiting = check(application, installation.database_url, provider)
    assert waiting.faults.stuck == application.committed

    installation.start_worker()
    records.wait_for_states(accepted=3)
    sent = check(application, installation.database_url, provider)
    assert sent.holds
    assert (sent.accepted_by_provider, sent.paths) == (3, {"sweep": 3})

    provider.reset()
    forgotten = check(application, installation.database_url, provider)
    assert forgotten.faults.lost == application.committed


def test_only_a_recalled_attempt_may_follow_an_acceptance():
    recalled = ("attempt.started", STARTED[1] | {"via": "recall"})
    assert judge(events=[ENQUEUED, CLOSED, recalled]).holds
    assert judge(events=[ENQUEUED, CLOSED, STARTED]).faults.unexplained == {"a"}
