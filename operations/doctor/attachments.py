"""The store of large attachments."""

from collections.abc import Iterator

from ...consumers.settings import DeliverySettings
from ..attachment_store import require_marked
from .findings import Finding, ok


def check_attachments(settings: DeliverySettings, namespace: str) -> Iterator[Finding]:
    if settings.attachments:
        require_marked(settings.attachments.open(namespace))
        yield ok("attachments", "The store answers, and is set up for this namespace.")
