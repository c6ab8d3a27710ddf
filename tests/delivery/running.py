"""Keeps a worker running while something that it depends on hangs."""

from contextlib import contextmanager

from tests.delivery.workers import PATIENCE_SECONDS


@contextmanager
def running(worker, release=lambda: None):
    """`release` ends the hang, so that the worker can drain."""
    sending = worker.begin(worker.sender.run())
    try:
        yield
    finally:
        release()
        worker.stop()
        sending.result(PATIENCE_SECONDS)
