"""Reads the JSON that goes with templates: a mail's data, samples and a brand."""

import json
from typing import Any, NamedTuple

from ...consumers.mail.addresses import parse_mailbox
from ...consumers.mail.message import Unsendable
from ...outbox.data import checked_data, write_data
from ...outbox.json_numbers import read_number
from ...store.errors import OperatorError
from ..typed import trimmed


class Brand(NamedTuple):
    # As `write_data` has written them.
    values: str
    # The default sender, as `from`, and its `domain` as tokens spell it.
    sender: dict[str, str] | None


def parse_data(text: str, origin: object) -> dict[str, Any]:
    """`origin` is the file or the option, for the message."""
    try:
        if not text.strip():
            raise ValueError("it is empty")
        data = json.loads(text, parse_float=read_number, object_pairs_hook=_without_repeats)
        if not isinstance(data, dict):
            raise ValueError("it is not an object")
        return checked_data(data)
    except json.JSONDecodeError as error:
        raise OperatorError(
            f"{origin} is not usable JSON: {error}. JSON has double quotes, no comments or code "
            "fences, and no comma after a last item."
        ) from None
    except (ValueError, RecursionError) as error:
        raise OperatorError(f"{origin} is not usable JSON: {error}.") from None


def parse_brand(text: str, origin: object) -> Brand:
    values = parse_data(text, origin)
    senders = [values.pop(name) for name in list(values) if trimmed(name).lower() == "from"]
    if senders in ([], [None]):
        return Brand(write_data(values), None)
    if len(senders) > 1 or not isinstance(senders[0], str):
        raise OperatorError(f'{origin}, from: give one, such as "Shop <orders@shop.example>".')
    sender = trimmed(senders[0])
    try:
        domain = parse_mailbox(sender, "from").domain
    except Unsendable as problem:
        raise OperatorError(f"{origin}, {problem.note}") from None
    return Brand(write_data(values), {"from": sender, "domain": domain})


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"an object has the name {name[:40]!r} twice")
        members[name] = value
    return members
