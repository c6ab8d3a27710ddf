"""A Django email backend that saves mail in the current transaction, for a worker to send."""

from .backend import EmailBackend
from .status import notification_ids

__all__ = ["EmailBackend", "notification_ids"]
