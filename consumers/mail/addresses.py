"""Reads one mailbox as people type it. Nothing here asks DNS."""

import re
import unicodedata
from email.errors import MessageError
from email.header import decode_header, make_header

from email_validator import EmailNotValidError, validate_email

from .message import Mailbox, Unsendable, one_line

MAX_ENTRY_CHARACTERS = 998
MAX_ADDRESS_OCTETS = 254
MAX_LOCAL_PART_OCTETS = 64

# Addresses that email-validator is sure to accept. It takes over 100 µs for each, so it sees only
# the rest. A label with "--" may be punycode, and the endings listed here receive no mail.
_PLAIN_ADDRESS = re.compile(
    r"""
    (?=[^@]{1,64}@) ([a-z0-9_+'=-]+ (?:\.[a-z0-9_+'=-]+)*)
    @ (?!.*--)
    ((?:[a-z0-9] (?:[a-z0-9-]{0,61}[a-z0-9])? \.)+
     (?!(?:arpa|invalid|local|localhost|onion)\Z) [a-z]{2,63})
    """,
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)
_COMMENT = re.compile(r"\([^()]*\)")
_SEPARATORS = re.compile(r"[\s,;<>]+")


def parse_mailbox(text: str, field: str = "to") -> Mailbox:
    """Read `address` or `Name <address>`, or raise Unsendable for that field of the email."""
    try:
        name, address = _split(text)
        return Mailbox(_display_name(name) if name else "", _normal_address(address))
    except ValueError as error:
        reason = "invalid_sender" if field in ("from", "reply_to") else "invalid_recipient"
        note = f"{field}: {text[:200]!r} is not a valid address. {error}"
        # The cause quotes the address, and must not surface in a logged traceback.
        raise Unsendable(reason, note, field) from None


def _split(text: str) -> tuple[str, str]:
    """The address stands in the last <...>, or is the whole entry. SQL hashes by the same rule."""
    entry = text.strip()
    if len(entry) > MAX_ENTRY_CHARACTERS:
        raise ValueError(
            f"It is longer than {MAX_ENTRY_CHARACTERS} characters. For several, use a list."
        )
    name, opening, rest = entry.rpartition("<")
    address, closing, after = rest.partition(">")
    if not (opening and closing):
        name, address, after = "", entry, ""
    address = address.strip()
    if entry.count("@") > 1 and _holds_another_address(entry, address):
        raise ValueError(
            "It holds more than one address: use a list, with one address in each entry. "
            "A name that contains an address needs double quotes."
        )
    if after:
        raise ValueError("Nothing may follow the closing '>'.")
    return name.strip(), address


def _holds_another_address(entry: str, address: str) -> bool:
    words = _SEPARATORS.split(_COMMENT.sub(" ", _QUOTED.sub(" ", entry)))
    found = [word.strip("'").lower() for word in words if "." in word.partition("@")[2]]
    # Mail programs often repeat the address as its own name.
    return len(found) > 1 and set(found) != {address.lower()}


def _display_name(name: str) -> str:
    if quoted := _QUOTED.fullmatch(name):
        name = _ESCAPED.sub(r"\1", quoted[1])
    if "=?" in name:
        # email.utils.formataddr writes a name with accents as encoded words.
        try:
            name = str(make_header(decode_header(name)))
            name.encode()  # Some charsets decode to half a character.
        except (MessageError, LookupError, UnicodeError):
            raise ValueError("The name holds an encoded word that cannot be read.") from None
    return one_line(name)


def _normal_address(address: str) -> str:
    if len(address) <= MAX_ADDRESS_OCTETS and (plain := _PLAIN_ADDRESS.fullmatch(address)):
        return f"{plain[1]}@{plain[2].lower()}"
    checked = validate_email(address, check_deliverability=False, test_environment=True)
    local_part = unicodedata.normalize("NFC", address.rpartition("@")[0])
    if len(local_part.encode()) > MAX_LOCAL_PART_OCTETS:
        raise EmailNotValidError(
            f"The part before the @-sign is longer than {MAX_LOCAL_PART_OCTETS} bytes."
        )
    if "." not in checked.ascii_domain:
        raise EmailNotValidError("The part after the @-sign needs a period.")
    return f"{local_part}@{checked.ascii_domain}"


def allowed_form(entry: str) -> str:
    """An address, or a domain with or without its @, as `are_allowed` compares it."""
    local_part, _, domain = entry.strip().rpartition("@")
    try:
        mailbox = parse_mailbox(f"{local_part or 'anyone'}@{domain}")
    except Unsendable:
        raise ValueError("each entry must be an address or an @domain") from None
    return mailbox.address.lower() if local_part not in ("", "*") else f"@{mailbox.domain}"


def are_allowed(recipients: list[str], allowed: frozenset[str]) -> bool:
    return all(one in allowed or one[one.rindex("@") :] in allowed for one in recipients)
