"""Postmark's events. It has none for a mail that it has only accepted."""

import itertools
import time
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from ..fates import Step, server_reply
from ..ledger import Accepted
from ..service import Event

SERVER_ID = 1
# Postmark tells the time, and reads dates in searches, as it is in New York.
EASTERN = ZoneInfo("America/New_York")
# `Type`, `TypeCode`, and whether Postmark stops mailing the address.
_BOUNCES = {
    "delayed": ("Transient", 2, False),
    "bounced": ("HardBounce", 1, True),
    "soft_bounced": ("SoftBounce", 4096, False),
    "complained": ("SpamComplaint", 100001, True),
    "failed": ("DMARCPolicy", 100009, False),
    "suppressed": ("ManuallyDeactivated", 100002, True),
}
_bounce_ids = itertools.count(time.time_ns() // 1000)


def make_event(row: Accepted, recipient: str, step: Step) -> Event | None:
    if step == "sent":
        return None
    number, now = next(_bounce_ids), datetime.now(EASTERN)
    event: dict[str, Any] = {
        "MessageID": row.id,
        "MessageStream": row.route,
        "ServerID": SERVER_ID,
        "Tag": "",
        "Metadata": row.tags,
        "Details": server_reply(step, recipient),
    }
    if step == "delivered":
        event |= {"RecordType": "Delivery", "Recipient": recipient, "DeliveredAt": now}
    else:
        name, code, inactive = _BOUNCES[step]
        event |= {
            "RecordType": "SpamComplaint" if step == "complained" else "Bounce",
            "ID": number,
            "Type": name,
            "TypeCode": code,
            "Name": name,
            "Description": "The server could not deliver the message.",
            "Email": recipient,
            "From": row.sender,
            "Subject": row.subject,
            "BouncedAt": now,
            "Inactive": inactive,
            "CanActivate": step != "complained",
            "DumpAvailable": False,
        }
    return Event(str(number), event)
