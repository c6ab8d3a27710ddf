from hypothesis import given
from hypothesis import strategies as st

from sendonce.streams import acks


@given(st.permutations(range(12)))
def test_only_the_finished_head_is_acknowledged(order):
    tracker = acks.Acks()
    entries = [tracker.add(0, offset) for offset in range(12)]
    for done, offset in enumerate(order, start=1):
        entries[offset].finish()
        entries[offset].finish()
        assert tracker.acknowledged.get(0, 0) == min(order[done:], default=12)
        assert tracker.outstanding == 12 - done


def test_one_slow_record_holds_up_intake_only_at_the_larger_bound():
    tracker = acks.Acks()
    slow = tracker.add(0, 0)
    while not tracker.full:
        tracker.add(0, tracker.received).finish()
    assert tracker.received == acks.MAX_UNACKNOWLEDGED
    slow.finish()
    assert not tracker.full
    assert tracker.acknowledged == {0: acks.MAX_UNACKNOWLEDGED}
