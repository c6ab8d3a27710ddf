"""Tries a change again while something holds it up, without queueing behind that something."""

import time
from collections.abc import Callable

import psycopg

from .errors import OperatorError


def retry_while_held(
    change: Callable[[], object], held: type[psycopg.Error], seconds: float, advice: str
) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            change()
            return
        except held:
            if time.monotonic() > deadline:
                raise OperatorError(advice) from None
            time.sleep(0.3)
