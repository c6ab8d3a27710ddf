"""Counts the rare places that a run came to. A simulation that misses them proves little."""

from collections import Counter
from datetime import timedelta

KEY_WINDOW = timedelta(hours=23)

RARE_PLACES = [
    "rolled back",
    "key repeated after its purge",
    "cancelled under a lease",
    "erased under a lease",
    "retention beside a retry",
    "died with a result in hand",
    "result: lease_lost",
    "result: lease_too_short",
    "late acceptance",
    "late failure",
    "doubt settled by a retry",
    "doubt outlived the key window",
    "doubt met another API key",
    "failover",
    "replay: done_in_doubt",
    "replay: skipped_in_doubt",
    "second copy by decision",
    "event overtook a replay",
    "closed: deadline_passed",
    "closed: discarded",
    "closed: quarantine_expired",
]


class Reached(Counter):
    def missed(self):
        return [place for place in RARE_PLACES if not self[place]]

    def count_endings(self, seen):
        self["examples"] += 1
        self["notifications"] += len(seen.statuses)
        for mail, timeline in seen.timelines.items():
            self["second copy by decision"] += len(seen.copies(mail)) > 1
            self.update(_places(timeline))


def _places(timeline):
    first_start = last_result = None
    in_doubt = False
    for row in timeline:
        match row["event"], row["detail"]:
            case "attempt.started", _:
                first_start = first_start or row["at"]
            case "provider.failover", _:
                yield "failover"
            case "attempt.finished", {"late": True, "outcome": outcome}:
                yield "late acceptance" if outcome == "accepted" else "late failure"
            case "attempt.finished", {"outcome": outcome} as last_result:
                in_doubt |= outcome == "unknown"
                if in_doubt and outcome == "accepted":
                    yield "doubt settled by a retry"
            case "message.closed", {"reason": "outcome_unknown"}:
                if row["at"] - first_start >= KEY_WINDOW:
                    yield "doubt outlived the key window"
                elif row["at"] - first_start < KEY_WINDOW / 2 and (
                    last_result.get("reason") != "payload_conflict"
                ):
                    yield "doubt met another API key"
            case "message.closed", {"reason": reason}:
                yield f"closed: {reason}"
