"""The body of a submission, and reading it."""

import codecs
import json
import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError
from pydantic_core import from_json

from ..operations.typed import complaint, read_iso_time
from ..outbox.data import MAX_DATA_DEPTH
from ..outbox.json_numbers import read_number, require_short_numbers
from ..outbox.message import MAX_ATTACHMENTS, Email
from ..outbox.model import MAX_EMAIL_BYTES, MEGABYTE, Model, nests_deeper_than
from ..outbox.names import Name
from ..outbox.notification import OUTSIDE_THE_CALENDAR, Access, Time
from .problems import Problem

MAX_BODY_BYTES = MAX_EMAIL_BYTES + MEGABYTE

_MAX_DEPTH = MAX_DATA_DEPTH + 8
# An empty list takes thirty times as much memory as its text.
_MAX_BRACKETS = 200_000
_LISTS = {"to": 100, "cc": 100, "bcc": 100, "reply_to": 100, "attachments": MAX_ATTACHMENTS}
_ODD_YEAR = re.compile(r"\s*([-+]\d{4,}|\d{5,}|0000)-\d\d-")


def _parse_time(text: Any) -> datetime:
    try:
        moment = read_iso_time(text)
        if moment.tzinfo is not None:
            return moment
    except (AttributeError, ValueError):
        if isinstance(text, str) and _ODD_YEAR.match(text):
            raise ValueError(OUTSIDE_THE_CALENDAR) from None
    raise ValueError("must be a time with its zone, such as 2030-01-31T09:00:00Z")


WrittenTime = Annotated[Time, BeforeValidator(_parse_time)]


class Submission(Model):
    """One email and the terms of its delivery. The key and the tenant are in the headers."""

    email: Email
    policy: Name | None = None
    send_at: WrittenTime | None = None
    expires_at: WrittenTime | None = None
    group_name: Name | None = None
    correlation_id: Name | None = None
    access: Access | None = None


def read_submission(body: bytes) -> Submission:
    try:
        return Submission.model_validate(_parse(body), by_name=False)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False)
        # A misspelt field is the cause of the missing one.
        fault = next((one for one in faults if one["type"] == "extra_forbidden"), faults[0])
        field = ".".join(map(str, fault["loc"]))[:200] or None
        detail = f"{field or 'The body'}: {complaint(fault)}"
        raise Problem(422, "invalid_field", detail, field) from None


def inspect_start(start: bytes) -> None:
    """Refuse a body that is still arriving, if what has come is already past a limit."""
    _require_few_brackets(start)
    try:
        document = from_json(start.removeprefix(codecs.BOM_UTF8), allow_partial=True)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _too_deep() from None
        return  # The whole body gets a better message.
    _require_within_limits(document)
    _require_short_numbers(document)


def _parse(body: bytes) -> Any:
    _require_few_brackets(body)
    try:
        document = json.loads(body, parse_float=read_number)
    except RecursionError:
        raise _too_deep() from None
    except UnicodeDecodeError:
        raise Problem(400, "invalid_json", "The body is not UTF-8. Save it as UTF-8.") from None
    except ValueError as error:
        raise Problem(400, "invalid_json", f"The body is not JSON. {error}.") from None
    _require_within_limits(document)
    return document


def _require_few_brackets(body: bytes) -> None:
    if body.count(b"[") + body.count(b"{") > _MAX_BRACKETS:
        detail = f"The body must have at most {_MAX_BRACKETS:,} opening brackets."
        raise Problem(413, "body_too_large", detail)


def _require_within_limits(document: Any) -> None:
    if nests_deeper_than(document, _MAX_DEPTH):
        raise _too_deep()
    email = document.get("email") if isinstance(document, dict) else None
    for name, entries in email.items() if isinstance(email, dict) else ():
        if name in _LISTS and isinstance(entries, list) and len(entries) > _LISTS[name]:
            code = "invalid_field" if name == "attachments" else "too_many_recipients"
            detail = f"email.{name} has at most {_LISTS[name]} entries."
            raise Problem(422, code, detail, f"email.{name}")


def _require_short_numbers(document: Any) -> None:
    for name, member in document.items() if isinstance(document, dict) else ():
        try:
            require_short_numbers(member, MAX_EMAIL_BYTES, "10 MB")
        except ValueError as error:
            raise Problem(422, "invalid_field", f"{name[:200]}: {error}", name[:200]) from None


def _too_deep() -> Problem:
    return Problem(400, "invalid_json", f"The body must nest at most {_MAX_DEPTH} levels deep.")
