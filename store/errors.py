"""Errors whose text is fit to show."""


class OperatorError(Exception):
    """Something that the person running sendonce can put right. The message says how."""


def describe(error: BaseException) -> str:
    """Name an error for the log without its text, which can quote a row or an address."""
    sqlstate = getattr(error, "sqlstate", None)
    kind = type(error).__name__
    return f"{kind} ({sqlstate})" if sqlstate else kind


def is_refusal(error: BaseException) -> bool:
    """Whether our own SQL declined a call. The database is well, and a repeat would not help."""
    return (getattr(error, "sqlstate", None) or "").startswith("SO")
