"""Reads `smtp://user:password@host:587`."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

# The login runs to the last @-sign: SES's passwords hold "/", and Mailgun's user names "@".
_URL = re.compile(
    r"(?P<scheme>smtps?)://(?:(?P<user>[^:\s]+):(?P<password>.+)@)?"
    r"(?P<host>[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*\.?|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>[0-9]{1,5}))?/?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True, slots=True)
class SmtpUrl:
    implicit_tls: bool
    host: str
    port: int
    user: str = field(repr=False)  # Both are empty without a login.
    password: str = field(repr=False)


def parse_smtp_url(text: str) -> SmtpUrl:
    parts = _URL.fullmatch(text.strip())
    if not parts or not 0 < int(parts["port"] or 1) < 65_536:
        raise ValueError(
            "must look like smtp://user:password@host:587 or smtps://user:password@host:465, "
            "with no path or query"
        )
    implicit_tls = parts["scheme"].lower() == "smtps"
    return SmtpUrl(
        implicit_tls=implicit_tls,
        host=parts["host"].lower().strip("[]"),
        port=int(parts["port"] or (465 if implicit_tls else 587)),
        user=unquote(parts["user"] or ""),
        password=unquote(parts["password"] or ""),
    )
