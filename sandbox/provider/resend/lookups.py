"""GET /emails, which has no filters and shows no tags, and GET /emails/ID."""

from typing import Any

from ..fates import steps
from ..ledger import Accepted
from ..options import Options
from ..replies import Reply, require, success
from ..search import Search
from ..service import Call
from .events import TYPES
from .replies import NO_SUCH_MAIL, invalid


def page(call: Call, search: Search) -> Reply:
    query = call.request.query
    size = query.get("limit", "20")
    require(size.isdecimal() and 1 <= int(size) <= 100, invalid("`limit` is from 1 to 100."))
    require(not ("after" in query and "before" in query), invalid("Give `after` or `before`."))
    limit = int(size)
    cursor = query.get("after", query.get("before"))
    position = search.count if cursor is None else search.position(cursor)
    if position is None:
        return invalid("The cursor is not the ID of an email.")
    if "before" in query:
        start, end = position + 1, position + 1 + limit
        has_more = end < search.count
    else:
        start, end = max(0, position - limit), position
        has_more = start > 0
    data = [_summary(row, call.options) for row in reversed(search.between(start, end))]
    return success({"object": "list", "has_more": has_more, "data": data})


def detail(call: Call, search: Search) -> Reply:
    row = search.with_body(call.request.match_info["id"])
    if row is None:
        return NO_SUCH_MAIL
    bodies = {name: (row.body or {}).get(name) for name in ("html", "text")}
    tags = [{"name": name, "value": value} for name, value in row.tags.items()]
    return success({"object": "email", **_summary(row, call.options), **bodies, "tags": tags})


def _summary(row: Accepted, options: Options) -> dict[str, Any]:
    last = steps(row.to[0], options)[-1]
    return {
        "id": row.id,
        "to": row.to,
        "from": row.sender,
        # Postgres's form, as in Resend's examples, and not ISO 8601's.
        "created_at": f"{row.arrival:%Y-%m-%d %H:%M:%S.%f}+00",
        "subject": row.subject,
        "last_event": TYPES.get(last, last),
        "scheduled_at": None,
    }
