"""What one worker knows of Kafka. A worker without Kafka exports none of it."""

import math
from collections.abc import Mapping

from prometheus_client import Gauge

JOINED = Gauge("sendonce_stream_joined", "1 while this worker is in its consumer group.")
_BROKER_UP = Gauge("sendonce_stream_broker_up", "1 if the broker answered the last check.")
_LAG = Gauge(
    "sendonce_stream_lag_records",
    "Records that the whole group has not committed, or NaN while the broker does not answer.",
)


def note_lag(lag_by_partition: Mapping[int, int] | None) -> None:
    """None means that the broker did not answer."""
    _BROKER_UP.set(lag_by_partition is not None)
    _LAG.set(math.nan if lag_by_partition is None else sum(lag_by_partition.values()))
