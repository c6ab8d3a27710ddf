"""Who is blamed, when mail is late, and the thresholds that alerts rely on."""

from dataclasses import replace

from sendonce.connectors.slot import SlotStatus
from sendonce.operations.doctor.findings import failure, warning
from sendonce.operations.health.judgement import judge
from sendonce.operations.health.waits import waiting_for
from sendonce.operations.status import read_status
from tests.cli.conftest import bare_cli, cli
from tests.delivery.conftest import make_worker, records, worker, worker_loop
from tests.monitoring.observers import Observers

__all__ = ["bare_cli", "cli", "make_worker", "records", "worker", "worker_loop"]


def concerns(db):
    return [(concern.cause, concern.name) for concern in judge(read_status(db))]


def test_a_burst_of_503s_blames_no_tenant_and_mail_that_keeps_failing_does(
    db, records, worker, provider
):
    provider.inject("html_503", times=None)
    for second in range(5):
        records.enqueue_many(8, f"during-{second}", tenant="innocent")
        records.pass_time(worker, steps=1, seconds=3)
        assert {name for _, name in concerns(db)} <= {"main"}
    provider.clear_faults()
    records.pass_time(worker, steps=3, seconds=20)
    assert (records.states(), concerns(db)) == ({"accepted": 40}, [])

    records.advance_clock(minutes=20)
    provider.inject("server_error", times=None, recipient="odd@mail.example")
    for number in range(8):
        if number < 2:
            records.enqueue_many(5, f"odd-{number}", {"to": ["odd@mail.example"]}, tenant="odd")
        records.enqueue_many(10, f"good-{number}", tenant="innocent")
        records.pass_time(worker, steps=1, seconds=10)
    assert concerns(db) == [("tenant_retries", "odd")]


def test_a_provider_is_tried_with_no_mail_waiting(db, cli, records, worker, provider):
    provider.configure(api_keys=["re_another"])
    records.enqueue()
    records.pass_time(worker, steps=2, seconds=2)
    records.cancel()
    worker.run()
    observers = Observers(cli, db)
    assert "The check of main ended with bad_api_key" in observers.try_now()
    worker.run()
    assert concerns(db) == [("credential", "main")]

    provider.configure(api_keys=[provider.api_key])
    assert "main answers, and accepts the credential" in observers.try_now()
    worker.run()
    assert concerns(db) == []


def test_lateness_runs_from_the_send_time_or_the_replay(db, records, worker, provider):
    provider.inject("invalid")
    replayed = records.enqueue("replayed", policy="urgent")
    timed = records.enqueue("timed", policy="urgent", send_at=records.now().replace(hour=11))
    worker.run()
    records.advance_clock(hours=2, seconds=90)
    replay = "SELECT sendonce.decide_dead_letters('replay', %s, 'infinity', false, false, 'a', 'b')"
    db.execute(replay, [[replayed]])
    assert round(waiting_for(db, timed).late["high"]) == 90
    assert waiting_for(db, replayed).late == {}


def test_what_the_stream_tells_stands_in_place_of_its_symptoms(db, records, worker):
    records.enqueue(policy="urgent")
    records.advance_clock(minutes=5)
    worker.sweep()
    db.execute("UPDATE sendonce.installation SET streaming = true")
    unread = SlotStatus(True, False, False, 0, None, "shop", False, [])
    status = replace(read_status(db), slot=unread, recent_bypassing_stream=50)

    def causes(finding):
        return [concern.cause for concern in judge(status, [finding])]

    dead = failure("topics", "Cannot reach Kafka.", "Start it.")
    assert causes(dead) == ["stream", "topics"]
    assert judge(status, [dead])[0].fix == "Cannot reach Kafka. Start it."
    assert causes(warning("group", "Empty.", "Join it.")) == ["stream", "slot", "group"]
    assert causes(warning("connector", "Its config differs.", "Set it up."))[-1] == "bypassing"


def test_routes_workers_and_thresholds(db, records, worker):
    worker.run()
    well = read_status(db)

    def causes(**changes):
        return [concern.cause for concern in judge(replace(well, **changes))]

    def slot(retained, cap):
        status = SlotStatus(True, True, False, retained, cap, "shop", False, [])
        return causes(slot=status, recent_bypassing_stream=0)

    def quarantined(count, reason="invalid_recipient", age=1):
        return causes(
            quarantine=[{"reason": reason, "count": count, "oldest_seconds": age}],
            recent_quarantines_by_reason={reason: count},
            recent_attempts_by_path={"stream": 1000},
        )

    def reported(accepted, **statuses):
        return causes(closed_last_day={"accepted": accepted}, deliveries_last_day=statuses)

    def bypassed(count, **changes):
        attempts = {"sweep": 1000}
        return causes(recent_bypassing_stream=count, recent_attempts_by_path=attempts, **changes)

    assert (slot(9e8, 2e9), slot(11e8, 2e9), slot(6e9, None)) == ([], ["wal"], ["wal"])
    assert quarantined(30) == ["dead_letters"]
    assert quarantined(80) == ["quarantine_rate", "dead_letters"]
    assert quarantined(1, "outcome_unknown", 90_000)[1:] == ["outcome_unknown", "old_dead_letters"]
    assert reported(20, bounced=5, complained=2) == []
    assert reported(10_000, bounced=300, complained=4) == ["bounce_rate"]
    assert reported(10_000, bounced=100, complained=8) == ["complaint_rate"]
    assert (bypassed(5), bypassed(500)) == ([], ["bypassing"])
    assert bypassed(500, stream_is_back=True) == []

    many = judge(replace(well, paused_tenants=[f"tenant {number}" for number in range(1000)]))
    assert many[-1].headline == "The tenant tenant 4 is paused (and 995 more like it)"
    assert "`sendonce resume --tenant 'tenant 4'`" in many[-1].fix

    records.set_tenant("*", route=["main", "spare"])
    records.add_policy("special", route=["other"])
    db.execute("UPDATE sendonce.workers SET has_refused_settings = true")
    assert {concern.cause: concern.stops_mail for concern in judge(read_status(db))} == {
        "default_route": False,
        "policy_route": True,
        "settings_refused": False,
    }
