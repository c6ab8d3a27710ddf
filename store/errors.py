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


def cannot_pass(error: BaseException) -> bool:
    """Whether a statement failed for the rows that it met, and so would fail the same way again.

    A lost connection, a full disk or a missing grant all end without any change to the data.
    """
    # Cardinality, data, integrity, triggers, program limits and PL/pgSQL's own errors.
    classes = ("21", "22", "23", "09", "27", "54", "P0")
    return (getattr(error, "sqlstate", None) or "").startswith(classes)
