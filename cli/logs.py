"""Structured logs: JSON lines, or aligned text in a terminal."""

import logging
import sys
import traceback
from pathlib import Path

import structlog
from structlog.typing import EventDict, WrappedLogger

from ..store.errors import describe

# Not "sendonce": Faust names its loggers after our subclasses, and they would inherit the level.
_OUR_LOGGER = "structlog"
_FRAMES_SHOWN = 8


def configure_logs(level: str) -> None:
    shared = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        _exception_without_its_text,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logging.getLogger(_OUR_LOGGER),
    )
    if sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer(timestamp_key="time")
    else:
        renderer = structlog.processors.JSONRenderer()
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, _first_line_only, *shared],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, renderer],
        )
    )
    # Libraries stay at WARNING whatever the level: below it they print what they carry.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger(_OUR_LOGGER).setLevel(level.upper())


def _first_line_only(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
    """asyncio appends the reprs of tasks and exceptions to its messages."""
    event["event"] = str(event["event"]).partition("\n")[0]
    return event


def _exception_without_its_text(
    _logger: WrappedLogger, _method: str, event: EventDict
) -> EventDict:
    """An exception's text can quote a mail, so only its type and its place are logged."""
    info = event.pop("exc_info", None)
    error = sys.exception() if info is True else info[1] if isinstance(info, tuple) else info
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, BaseException):
        frames = traceback.extract_tb(error.__traceback__)[-_FRAMES_SHOWN:]
        event["error"] = describe(error)
        event["stack"] = [f"{Path(f.filename).name}:{f.lineno} {f.name}" for f in frames]
    return event
