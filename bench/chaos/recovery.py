"""How long after a fault's end things were well again."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping

from sendonce.sandbox.checker import Copy

DEFINITION = (
    "Seconds from a fault's end (the server answers again, the worker is killed or thawed, the "
    "last spoiled request arrives). For a provider's fault: until that provider accepts mail "
    "committed after it. For any other: until, on every partition, the workers have committed "
    "the offset of mail committed after it, which the sweep cannot do for them. Faults overlap, "
    "so a recovery can include the outage of another."
)


def of_stream(
    ended_at: float,
    progress: Iterable[tuple[float, Mapping[int, int]]],
    records: Mapping[int, list[tuple[int, str]]],
    committed_at: Mapping[str, float],
) -> float | None:
    first_new = {
        partition: next((at for at, mail in rows if committed_at.get(mail, 0) > ended_at), None)
        for partition, rows in records.items()
    }
    if None in first_new.values():
        return None
    for moment, offsets in progress:
        if moment > ended_at and all(offsets[number] > at for number, at in first_new.items()):
            return moment - ended_at
    return None


def of_provider(
    ended_at: float, ledger: list[Copy], committed_at: Mapping[str, float]
) -> float | None:
    for copy in ledger[bisect_right(ledger, ended_at, key=lambda copy: copy.at) :]:
        if committed_at.get(copy.notification_id, 0) > ended_at:
            return copy.at - ended_at
    return None
