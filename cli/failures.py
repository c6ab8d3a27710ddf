"""Turns the errors that a person can put right into one message, with no traceback."""

import psycopg

from ..sandbox.stack.processes import StackError
from ..store.errors import OperatorError, describe
from .output import printable


def explain(error: Exception) -> str | None:
    """None for a fault of ours, which deserves its traceback."""
    match error:
        case OperatorError() | StackError():
            message = str(error)
        case psycopg.errors.InsufficientPrivilege():
            message = f"{error.diag.message_primary}. See docs/reference/settings.md#roles."
        case psycopg.errors.InvalidParameterValue():
            # What our own SQL raises about its arguments.
            message = str(error.diag.message_primary).removeprefix("sendonce: ")
        case psycopg.errors.CheckViolation():
            rule = str(error.diag.constraint_name).replace("_", " ")
            message = f"That would break the rule '{rule}'."
        case psycopg.Error():
            message = f"The database failed with {describe(error)}."
        case UnicodeEncodeError(reason="surrogates not allowed"):
            message = "An argument or a variable is not valid UTF-8."
        case _:
            return None
    # libpq indents its hints with a tab.
    return "\n".join(printable(line.expandtabs(2)) for line in message.split("\n"))
