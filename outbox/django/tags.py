"""Anymail's tags and metadata as an Email's tags."""

import json
from collections.abc import Mapping
from itertools import count
from typing import Any

from django.utils.encoding import force_str

from ..lazy import resolved
from ..tags import checked_tags


def tags_of(tags: list[Any], metadata: Mapping[str, Any]) -> dict[str, str]:
    """Metadata keeps its names. Tags have none, so they take `tag`, `tag_2` and so on."""
    named = {name: _text(value) for name, value in metadata.items()}
    names = ("tag" if number == 1 else f"tag_{number}" for number in count(1))
    free_names = (name for name in names if name not in metadata)
    named |= zip(free_names, dict.fromkeys(map(force_str, tags)), strict=False)
    try:
        return checked_tags(named)
    except ValueError as error:
        raise ValueError(f"Anymail's tags and metadata become the mail's tags: {error}.") from None


def _text(value: Any) -> str:
    if isinstance(value, dict | list | tuple | bool | None):
        return json.dumps(resolved(value), ensure_ascii=False, default=str)
    return force_str(value)
