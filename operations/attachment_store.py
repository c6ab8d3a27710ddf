"""An operator's uses of the attachment store, with failures that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError

from ..outbox.attachments import MARKER, AttachmentStore
from ..store.errors import OperatorError

UNREACHABLE = (
    "The attachment store is unreachable or not set up. Check [attachments], and that its volume "
    "is mounted or its bucket exists. A new store needs `sendonce setup`."
)


def mark_store(store: AttachmentStore) -> None:
    with _explained():
        store.mark()


def require_marked(store: AttachmentStore) -> None:
    with _explained():
        store.objects.head(MARKER)


def put_attachment(store: AttachmentStore, content: bytes, tenant: str) -> str:
    with _explained():
        return store.put(content, tenant=tenant)


@contextmanager
def _explained() -> Iterator[None]:
    # The store's own words are left out, since they can quote the credential.
    try:
        yield
    except (PermissionError, PermissionDeniedError, UnauthenticatedError):
        raise OperatorError(
            "The attachment store refuses access. Check the login under [attachments], or the "
            "directory's permissions."
        ) from None
    except (OSError, BaseError):
        raise OperatorError(UNREACHABLE) from None
