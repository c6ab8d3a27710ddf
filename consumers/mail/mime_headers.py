"""Header values as they go on the wire, encoded and folded by the `email` package.

These use `email.header`, not the folding of `email.policy.SMTP`. That is far slower, turns a
long URL or Message-ID into encoded words, and on some versions of Python drops the quotes of a
long name and adds or loses spaces between encoded words.
"""

import re
from email import policy
from email.charset import BASE64, Charset
from email.header import Header
from email.headerregistry import Address
from email.message import Message
from email.utils import collapse_rfc2231_value, encode_rfc2231, quote, unquote
from itertools import repeat
from string import punctuation
from urllib.parse import quote as percent_encoded

from ...outbox.mailboxes import read_address_list
from .addresses import parse_mailbox
from .message import Mailbox, Unsendable

_LONGEST_LINE = 998
_USUAL_LINE = 76
_LONGEST_PLAIN_TEXT = 400  # Still fits a line with every character escaped.
_LONGEST_PARAMETER = 900
_WORD_CHARACTERS = 64

_OF_ADDRESSES = re.compile(r"(?!in-reply-to)(.*-)?(sender|author|from|to|cc|recipients?|contact)")
_OF_BRACKETS = re.compile(
    "list-.*|archived-at|references|in-reply-to|message-id|keywords|date|received"
)
_BRACKETS_OR_TEXT = re.compile(r'<[^<>]*>|"(?:[^"\\]|\\.)*"|[^\s<>(),;]+(?:\s+[^\s<>(),;]+)*')

_ENCODED = Charset("utf-8")
_ENCODED.header_encoding = BASE64
_AS_IT_IS = Charset("utf-8")
_AS_IT_IS.header_encoding = None  # pyright: ignore[reportAttributeAccessIssue]


def folded(name: str, value: str) -> str:
    """Breaks lines only before spaces. Raises Unsendable if one stays too long."""
    room = _USUAL_LINE - len(name) - len(": ")
    if len(value) <= room:
        return value
    # Told the name, the library moves a long first word to the next line, which Outlook misreads.
    counted_name = name if len(value.partition(" ")[0]) <= room else None
    value = Header(value, _AS_IT_IS, _USUAL_LINE, counted_name).encode(" ", linesep="\r\n")
    if max(map(len, f"{name}: {value}".encode().splitlines())) > _LONGEST_LINE:
        note = f"{name[:200]} needs a space at least every 900 characters."
        raise Unsendable("invalid_header", note, "headers")
    return value


def encoded_words(text: str) -> str:
    return " ".join(filter(None, _ENCODED.header_encode_lines(text, repeat(_WORD_CHARACTERS))))


def encoded_text(text: str) -> str:
    return text if _is_plain(text) else encoded_words(text)


def encoded_value(name: str, value: str) -> str:
    """A caller's header on one line. Mail programs decode no address or URL, so those stay."""
    if value.isascii():
        return value
    if _OF_ADDRESSES.fullmatch(name.lower()):
        return encoded_addresses(value)
    if _OF_BRACKETS.fullmatch(name.lower()):
        return _BRACKETS_OR_TEXT.sub(lambda piece: _encoded_piece(piece[0]), value)
    return encoded_words(value)


def encoded_mailbox(mailbox: Mailbox) -> str:
    return f"{_phrase(mailbox.name)} <{mailbox.address}>" if mailbox.name else mailbox.address


def encoded_addresses(text: str) -> str:
    """One mailbox as people type it, or a list with groups. Anything else is mere text."""
    try:
        return encoded_mailbox(parse_mailbox(text))
    except Unsendable:
        parsed = None if text.isascii() else read_address_list(text)
    if parsed is None:
        return text if text.isascii() else encoded_words(text)
    groups = []
    for group in parsed.groups:
        members = ", ".join(encoded_mailbox(_mailbox(one)) for one in group.addresses)
        is_named = group.display_name is not None
        groups.append(f"{_phrase(group.display_name)} : {members};" if is_named else members)
    return ", ".join(groups)


def encoded_type(content_type: str, **replaced: str) -> str:
    """With the `replaced` parameters first, and other scripts as RFC 2231 has them."""
    if content_type.isascii() and not replaced:
        return content_type
    media_type, has_parameters, _ = content_type.partition(";")
    parameters = dict(replaced)
    if has_parameters:
        holder = Message()
        holder["Content-Type"] = content_type
        for name, value in holder.get_params([])[1:]:
            if name and name.isascii():
                parameters.setdefault(name, collapse_rfc2231_value(value))
    return "; ".join([media_type, *(parameter(*one) for one in parameters.items())])


def parameter(name: str, value: str) -> str:
    if _is_plain(value):
        is_word = value.replace("-", "").isalnum()
        return f"{name}={value}" if is_word else f'{name}="{quote(value)}"'
    whole = f"{name}*={encode_rfc2231(value, 'utf-8')}"
    # The library never finishes folding a parameter whose name fills a line.
    if len(whole) <= _LONGEST_PARAMETER or len(name) > _USUAL_LINE // 2:
        return whole
    header = policy.SMTP.header_factory("Content-Disposition", f"inline; {whole}")
    return " ".join(header.fold(policy=policy.SMTP).partition(";")[2].split())


def _mailbox(address: Address) -> Mailbox:
    try:
        return Mailbox(address.display_name, parse_mailbox(address.addr_spec).address)
    except Unsendable:
        # Nothing is sent to it, so it may stay as it was typed.
        return Mailbox(address.display_name, address.addr_spec)


def _phrase(name: str) -> str:
    return str(Address(name)).removesuffix(" <>") if _is_plain(name) else encoded_words(name)


def _encoded_piece(piece: str) -> str:
    if piece.isascii():
        return piece
    if piece.startswith("<"):
        return percent_encoded(piece, safe=punctuation + " ")
    return encoded_words(unquote(piece))


def _is_plain(text: str) -> bool:
    # A reader would decode text that merely looks encoded. A parameter that we have
    # decoded may hold a line break.
    is_printable = text.isascii() and text.isprintable()
    return is_printable and "=?" not in text and len(text) <= _LONGEST_PLAIN_TEXT
