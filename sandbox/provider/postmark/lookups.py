"""GET /messages/outbound, and the reads that try a token."""

import math
from datetime import UTC, datetime
from typing import Any

from ..ledger import Accepted
from ..options import POSTMARK_STREAM
from ..replies import Reply, require, success
from ..search import Search
from ..service import Call
from .events import EASTERN, SERVER_ID
from .replies import error


def outbound(call: Call, search: Search) -> Reply:
    query = call.request.query
    try:
        count, offset = int(query["count"]), int(query["offset"])
        since, until = _time(query.get("fromdate"), 0), _time(query.get("todate"), math.inf)
    except (KeyError, ValueError):
        return error(700, "'count' and 'offset' are required, and dates must be valid.")
    is_in_range = 1 <= count <= 500 and 0 <= offset <= 10_000 - count
    require(is_in_range, error(700, "'count' is at most 500, and with 'offset' at most 10000."))
    wanted = {
        name.removeprefix("metadata_"): value
        for name, value in query.items()
        if name.startswith("metadata_")
    }
    require(len(wanted) <= 1, error(700, "Only one metadata field can be searched at a time."))
    having = ("tag_value", next(iter(wanted.values()))) if wanted else None
    recipient = query.get("recipient", "").lower()
    stream = query.get("messagestream", query.get("messageStream", POSTMARK_STREAM))
    found = [
        row
        for row in reversed(search.rows(having, since, until))
        if row.route == stream
        and wanted.items() <= row.tags.items()
        and (not recipient or recipient in map(str.lower, row.recipients))
    ]
    messages = [_message(row) for row in found[offset : offset + count]]
    return success({"TotalCount": len(found), "Messages": messages})


def server(call: Call) -> Reply:
    return success(
        {
            "ID": SERVER_ID,
            "Name": "Sandbox",
            "ApiTokens": call.options.api_keys,
            "Color": "blue",
            "SmtpApiActivated": True,
            "RawEmailEnabled": False,
            "DeliveryType": "Live",
            "ServerLink": "https://postmark.example/servers/1/streams",
            "InboundAddress": "sandbox@inbound.postmark.example",
            "InboundHash": "sandbox",
            "InboundSpamThreshold": 0,
            "PostFirstOpenOnly": False,
            "TrackOpens": False,
            "TrackLinks": "None",
            "IncludeBounceContentInHook": False,
            "EnableSmtpApiErrorHooks": False,
        }
    )


def message_stream(call: Call) -> Reply:
    name = call.request.match_info["id"]
    if name not in call.options.message_streams:
        return error(1226, "The message stream for the provided 'ID' was not found.")
    return success(
        {
            "ID": name,
            "ServerID": SERVER_ID,
            "Name": name,
            "MessageStreamType": "Broadcasts" if name == "broadcast" else "Transactional",
            "CreatedAt": datetime(2020, 1, 1, tzinfo=UTC),
            "ArchivedAt": None,
            "SubscriptionManagementConfiguration": {"UnsubscribeHandlingType": "None"},
        }
    )


def _time(text: str | None, default: float) -> float:
    if text is None:
        return default
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or EASTERN).timestamp()


def _message(row: Accepted) -> dict[str, Any]:
    return {
        "MessageID": row.id,
        "MessageStream": row.route,
        "Tag": "",
        "To": [{"Email": address, "Name": ""} for address in row.to],
        "Recipients": row.recipients,
        "ReceivedAt": row.arrival.astimezone(EASTERN),
        "From": row.sender,
        "Subject": row.subject,
        "Status": "Sent",
        "TrackOpens": False,
        "TrackLinks": "None",
        "Metadata": row.tags,
        "Sandboxed": False,
    }
