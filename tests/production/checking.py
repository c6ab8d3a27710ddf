"""The checker's and the doctor's verdicts, in the form that tests assert on."""

import json

from sendonce.sandbox.checker import Application, check


def sound_verdict(installation, provider, ids):
    verdict = check(Application(set(ids), set()), installation.database_url, provider)
    assert verdict.holds, verdict.faults.counts()
    return verdict


def diagnose(installation, **changes):
    """The doctor's findings as `health: detail fix`, by check."""
    done = installation.run("doctor", "--json", check=False, **changes)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["healthy"] else 1)
    found = {}
    for one in report["checks"]:
        assert bool(one["fix"]) == (one["health"] in ("warning", "failed"))
        text = f"{one['health']}: {one['detail']} {one['fix'] or ''}"
        found[one["check"]] = found.get(one["check"], "") + text
    return found


def failed(findings):
    return {name for name, text in findings.items() if "failed:" in text}


def streams_one(installation, records, key, **changes):
    """Start a worker, and see one new mail go by the stream."""
    installation.start_worker(**changes)
    sent = records.enqueue(key)
    records.wait_for(sent, "accepted", 60)
    assert [one["via"] for one in records.details(sent, "attempt.started")] == ["stream"]
    return sent
