"""Reads text as people type or paste it, and says what is wrong with it."""

import re
from datetime import datetime
from urllib.parse import unquote
from uuid import UUID

from pydantic_core import ErrorDetails

from ..outbox.mailboxes import is_mistyped

_INVISIBLE = "\ufeff\u200b\u200e\u200f\u202a\u202c"
_PAIRS = ('""', "''", "``", "<>", "()", "[]", "“”", "„“", "\u2018\u2019", "«»")
_MAILTO = re.compile(r"""\bmailto: ?([^\s?<>\[\]()"]+)""", re.IGNORECASE)
_MAIL_LINK = re.compile(r"/notifications/([0-9a-fA-F-]{36})(?:\S*[?&]recipient=([0-9]{1,4})\b)?")


def trimmed(text: str) -> str:
    """Without the spaces and invisible marks that come along when text is copied."""
    return text.strip().strip(_INVISIBLE).strip()


def unwrapped(text: str) -> str:
    """Without the quotes, brackets and punctuation of the sentence that it was copied from."""
    text = trimmed(trimmed(text).rstrip(",;.:!?…"))
    while len(text) > 1 and text[0] + text[-1] in _PAIRS:
        text = trimmed(text[1:-1].rstrip(",;."))
    return text


def pasted_address(text: str) -> str:
    """The one address in a link, a list or a line of a mail. Failing that, the text itself."""
    text = trimmed(text)
    bare = unwrapped(text)
    linked = {unwrapped(unquote(target)) for target in _MAILTO.findall(bare)}
    words = {unwrapped(word) for word in bare.split() if "@" in word}
    lone = [one for found in (linked, words) if len(found) == 1 for one in found]
    return next((one for one in (bare, text, *lone) if not is_mistyped(one)), text)


def linked_mail(text: str) -> tuple[UUID | None, int | None]:
    """The ID that stands alone or in a link to a mail, and the link's number of a recipient."""
    link = _MAIL_LINK.search(unquote(text))
    try:
        mail_id = UUID(link[1] if link else unwrapped(text))
    except ValueError:
        return None, None
    return mail_id, int(link[2]) if link and link[2] else None


def reason_code(text: str) -> str:
    """`Invalid recipient`, as the console shows it, is `invalid_recipient`."""
    return "_".join(trimmed(text).lower().split())


def read_iso_time(text: str) -> datetime:
    """In any case, and with `UTC` for `Z`. It may have no zone. Raises ValueError."""
    return datetime.fromisoformat(re.sub(r" ?(UTC|Z)$", "Z", trimmed(text).upper()))


def complaint(fault: ErrorDetails) -> str:
    """A validator's own words, without the prefix that pydantic gives them."""
    return fault["msg"].removeprefix("Value error, ")
