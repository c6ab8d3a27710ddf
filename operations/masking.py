"""Shows enough of an address to recognise it, and not enough to use it."""

import re

from ..outbox.mailboxes import bare_address

_ADDRESS = re.compile(r"""(?<![^\s<>(),;:"'`])([^\s<>(),;:"'`@])[^\s<>(),;:"`@]*@""")


def mask_mailbox(mailbox: str) -> str:
    """`Kim Lee <kim@mail.example>` becomes `k***@mail.example`."""
    address = bare_address(mailbox)
    _, at, domain = address.rpartition("@")
    return f"{address[:1]}***{at}{domain if at else ''}"


def mask_addresses_in(prose: str) -> str:
    return _ADDRESS.sub(r"\1***@", prose)


def mask_key(key: str | None) -> str | None:
    """A key such as `welcome:kim@mail.example` would give away the recipient."""
    return key and mask_addresses_in(key)
