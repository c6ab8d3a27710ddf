"""Keeps Kafka's libraries from flooding the log, and keeps records out of it."""

import logging
import re

import structlog

from ..store.errors import describe
from ..store.log_budget import LogBudget

log = structlog.get_logger()

# mode names the logger of each subclass after the module that defines it.
_LIBRARIES = ("aiokafka", "faust", "mode", "sendonce.streams")
_FROM_FIRST_BYTES = re.compile(r"""(\bb['"]|<\w*(Event|Message)\b).*""", re.DOTALL)
_LONGEST_MESSAGE = 200


class _Summary(logging.Handler):
    """Logs a message's template and never its arguments, which can hold a whole record."""

    def __init__(self) -> None:
        super().__init__()
        self._budget = LogBudget(lines_per_minute=5)

    def emit(self, record: logging.LogRecord) -> None:
        template = record.msg if isinstance(record.msg, str) else type(record.msg).__name__
        message = _FROM_FIRST_BYTES.sub("...", template)[:_LONGEST_MESSAGE]
        if self._budget.allows(message):
            values = [*(record.exc_info or ()), *(record.args or ())]
            errors = (describe(value) for value in values if isinstance(value, BaseException))
            log.warning(
                "kafka.client_error", source=record.name, message=message, error=next(errors, None)
            )


def quiet_kafka_logs() -> None:
    """Send only the libraries' errors to the log, a few a minute. It can be called again."""
    summary = _Summary()
    for name in _LIBRARIES:
        logger = logging.getLogger(name)
        logger.setLevel(logging.ERROR)
        logger.handlers = [summary]
        logger.propagate = False
