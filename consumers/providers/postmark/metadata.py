"""Our ID and a mail's tags as Postmark's metadata. What is past its limits is cut or left out."""

from itertools import islice
from typing import Any

from ...mail.message import Message
from ..contract import ID_TAG
from ..json_reading import as_object
from ..tags import plain_tags, unused_name

_MOST_FIELDS = 10
_LONGEST_NAME = 20
# Postmark says characters, and not how it counts them. No count is higher than that of bytes.
_MOST_VALUE_BYTES = 80


def metadata(message: Message) -> dict[str, str]:
    values = [message.id, *message.tags.values()]
    return _fitted(dict(zip(plain_tags(message), values, strict=True)))


def metadata_headers(message: Message) -> dict[str, str]:
    """Plain, because an encoded word is longer than its text and might pass the limit."""
    return {f"X-PM-Metadata-{name}": value for name, value in _fitted(plain_tags(message)).items()}


def our_id_in(record: dict[str, Any]) -> Any:
    return as_object(record.get("Metadata")).get(ID_TAG)


def _fitted(tags: dict[str, str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, value in islice(tags.items(), _MOST_FIELDS):
        start = value.encode()[:_MOST_VALUE_BYTES].decode(errors="ignore")
        fields[unused_name(name, fields, _LONGEST_NAME)] = start.strip() or "_"
    return fields
