"""Finds the address in a mailbox as it was typed. Whether it is valid is for a worker to say."""


def bare_address(mailbox: str) -> str:
    """What stands in the last `<...>`, or else the whole text. Its letter case is kept."""
    return mailbox.rpartition("<")[2].partition(">")[0].strip()
