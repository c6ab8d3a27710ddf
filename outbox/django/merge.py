"""Fills a message's placeholders with merge fields. One that cannot be filled is refused."""

import re
from collections.abc import Callable, Mapping, Sized
from typing import Any

from django.utils.encoding import force_str
from django.utils.functional import Promise
from django.utils.html import conditional_escape

_PLACEHOLDER = re.compile(r"(?<!\{)\{\{\s*([\w-]+)\s*\}\}|%recipient\.([\w-]+)%")
# Anymail leaves the syntax to each provider. These belong to some, whatever field they name.
_OTHER_SYNTAX = re.compile(r"\{\{|\{%|%recipient[._%]|unsubscribe_url%|\*\|[\w:]+\|\*|\{\$\w+\}")
# These are also ordinary text, so they count only around the name of a field.
_MARKED_NAME = re.compile(r"(?<!\w)[:$](\w+)|[{\[%#] ?(\w+) ?(?=[}\]%#])|(?<!\w)-(\w+)-")


class Filler:
    """For the copies of one message, so that a text which they share is read only once."""

    def __init__(self) -> None:
        self._pieces: dict[tuple[str, frozenset[str]], list[str]] = {}

    def filled(
        self, text: str, fields: Mapping[str, Any], where: str, *, is_html: bool = False
    ) -> str:
        """Values are put in once, and never read as placeholders themselves."""
        known = (text, frozenset(fields))
        if known not in self._pieces:
            # Text and the names of placeholders, in turn.
            pieces = [piece for piece in _PLACEHOLDER.split(text) if piece is not None]
            refuse_placeholders(" ".join(pieces[::2]), fields, where)
            self._pieces[known] = pieces
        pieces = self._pieces[known].copy()
        as_text: Callable[[Any], str] = conditional_escape if is_html else force_str
        pieces[1::2] = [as_text(_value(name, fields)) for name in pieces[1::2]]
        return "".join(pieces)


def refuse_placeholders(text: str, fields: Mapping[str, Any], where: str) -> None:
    names = {name.lower() for name in fields}
    marked = ("".join(groups).lower() for groups in _MARKED_NAME.findall(text))
    # A field's name may include its marks, as in "<%name%>".
    whole = (name for name in fields if re.match(r"\W", name))
    if _OTHER_SYNTAX.search(text) or names.intersection(marked) or any(n in text for n in whole):
        raise ValueError(
            f"There is a placeholder in {where} that sendonce cannot fill. It fills {{{{ name }}}} "
            "and %recipient.name% in the subject, the bodies and your own headers. For anything "
            "more, push a template and name it in template_id."
        )


def _value(name: str, fields: Mapping[str, Any]) -> Any:
    value = fields.get(name)
    if value is None:
        raise ValueError(
            f"A recipient has no value for the placeholder {name!r}. "
            "Give one in merge_data, or for everybody in merge_global_data."
        )
    if isinstance(value, Sized) and not isinstance(value, str | Promise):
        raise ValueError(f"The merge field {name!r} is a {type(value).__name__}. Give it as text.")
    return value
