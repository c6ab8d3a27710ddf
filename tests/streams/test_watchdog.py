import pytest

from sendonce.streams.watchdog import Observation, StreamStalled, Watchdog


def watch(seen_at, reset_every=None):
    watchdog = Watchdog(tolerated_seconds=10)
    healthy = {"joined": True, "commits_failing": False, "received": 0, "busy": False, "lag": 0}
    for second in range(40):
        if reset_every and second % reset_every == 0:
            watchdog.reset()
        try:
            watchdog.check(Observation(at=second, **healthy | seen_at(second)))
        except StreamStalled as stall:
            return str(stall)
    return None


@pytest.mark.parametrize(
    ("seen_at", "words"),
    [
        (lambda second: {"joined": False}, "not a member"),
        (lambda second: {"commits_failing": True, "received": second}, "cannot commit"),
        (lambda second: {"lag": second}, "none arrives"),
        (lambda second: {"lag": second // 15}, "none arrives"),
    ],
)
def test_a_lasting_symptom_is_a_stall_unless_the_broker_explains_it(seen_at, words):
    assert words in watch(seen_at)
    assert watch(seen_at, reset_every=8) is None


@pytest.mark.parametrize(
    "seen_at",
    [
        pytest.param(lambda second: {}, id="idle, or no partitions"),
        pytest.param(lambda second: {"lag": second, "busy": True}, id="database outage"),
        pytest.param(lambda second: {"lag": second, "received": second}, id="falling behind"),
        pytest.param(lambda second: {"lag": min(second, 1)}, id="transaction marker"),
        pytest.param(lambda second: {"joined": second % 8 == 0}, id="rebalances"),
    ],
)
def test_a_worker_with_a_reason_to_be_quiet_is_left_alone(seen_at):
    assert watch(seen_at) is None
