"""What Resend's reply to a batch means for each member.

`errors` names the refused members by index, so who was accepted does not depend on the order of
`data`. Only the provider's IDs do, and events and lookups go by our own.
"""

from typing import Any

from ..contract import Outcome, Result
from ..events import plain_id
from ..http.adapter import unreadable_batch_reply
from ..http.client import Reply
from ..json_reading import as_object, as_text
from .replies import read_member_error, read_reply

_QUOTAS = ("daily_quota", "monthly_quota")


def read_batch_reply(reply: Reply, size: int) -> list[Result] | Result:
    if not reply.is_success:
        failure = read_reply(reply)
        # The quota may have run out midway.
        failure.may_be_sent = size > 1 and failure.reason in _QUOTAS
        return failure

    document = reply.json_object()
    ids = _message_ids(document.get("data") or [])
    errors = _errors_by_index(document.get("errors") or [], size)
    if ids is None or errors is None or len(ids) + len(errors) != size:
        return unreadable_batch_reply()
    results = [Result(Outcome.ACCEPTED, provider_message_id=message_id) for message_id in ids]
    for index in sorted(errors):
        results.insert(index, read_member_error(errors[index]))
    return results


def _message_ids(data: Any) -> list[str | None] | None:
    """None unless each entry has an ID."""
    if not isinstance(data, list):
        return None
    ids = [plain_id(as_object(entry).get("id")) for entry in data]
    return ids if all(ids) else None


def _errors_by_index(errors: Any, size: int) -> dict[int, str] | None:
    """None unless each names another member."""
    if not isinstance(errors, list):
        return None
    found: dict[int, str] = {}
    for error in errors:
        index = as_object(error).get("index")
        if type(index) is not int or not 0 <= index < size or index in found:
            return None
        found[index] = as_text(error.get("message"))
    return found
