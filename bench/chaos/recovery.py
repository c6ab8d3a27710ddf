"""How long after a fault's end things were well again."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter

from sendonce.sandbox.checker import Copy

from .load import Load
from .providers import FAULTS
from .stage import PARTITIONS, Stage
from .topic import Topic

DEFINITION = (
    "Seconds from a fault's end (the server answers again, the worker is killed or thawed, the "
    "last spoiled request arrives). For a provider's fault: until that provider accepts mail "
    "committed after it. For any other: until, on every partition, the workers have committed "
    "the offset of mail committed after it, which the sweep cannot do for them. Faults overlap, "
    "so a recovery can include the outage of another."
)


def longest(
    struck: Iterable[tuple[str, float]], stage: Stage, load: Load, topic: Topic
) -> dict[str, float | None]:
    """By kind of fault. None if there was no recovery from one of them."""
    newest = _ever_newer_records(topic, load.committed_at)
    seconds = defaultdict(list)
    for kind, ended_at in struck:
        if (provider := kind.partition(":")[0]) in FAULTS:
            took = _of_provider(ended_at, stage.providers.copies(provider), load.committed_at)
        else:
            took = _of_stream(ended_at, topic.progress, newest)
        seconds[kind].append(took)
    return {kind: None if None in each else round(max(each), 1) for kind, each in seconds.items()}


def _ever_newer_records(
    topic: Topic, committed_at: Mapping[str, float]
) -> list[list[tuple[float, int]]]:
    """For each partition, the commit time and offset of each record newer than all before it."""
    newest = [[(0.0, -1)] for _ in range(PARTITIONS)]
    for partition, offset, mail in topic.read():
        if (at := committed_at.get(mail, 0)) > newest[partition][-1][0]:
            newest[partition].append((at, offset))
    return newest


def _of_stream(
    ended_at: float,
    progress: Sequence[tuple[float, Mapping[int, int]]],
    newest: list[list[tuple[float, int]]],
) -> float | None:
    if any(records[-1][0] <= ended_at for records in newest):
        return None
    first_new = [rows[bisect_right(rows, ended_at, key=itemgetter(0))][1] for rows in newest]
    for moment, offsets in progress[bisect_right(progress, ended_at, key=itemgetter(0)) :]:
        if all(offsets[partition] > offset for partition, offset in enumerate(first_new)):
            return moment - ended_at
    return None


def _of_provider(
    ended_at: float, ledger: Sequence[Copy], committed_at: Mapping[str, float]
) -> float | None:
    for number in range(bisect_right(ledger, ended_at, key=attrgetter("at")), len(ledger)):
        if committed_at.get(ledger[number].notification_id, 0) > ended_at:
            return ledger[number].at - ended_at
    return None
