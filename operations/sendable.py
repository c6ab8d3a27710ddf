"""The worker's checks, made before the enqueue by callers with no transaction to protect."""

import hashlib
from collections.abc import Iterable

from ..consumers.mail.compose import compose
from ..consumers.mail.message import Message, Unsendable
from ..consumers.providers.settings import ProviderSettings
from ..consumers.stored_files import stored_sizes
from ..outbox.attachments import AttachmentStore
from ..outbox.message import Email

# In place of what a template and its brand give, which their push has checked.
_FROM_A_TEMPLATE = {"subject": "Subject", "from": "sender@shop.example"}
_OF_NO_BYTES = hashlib.sha256(b"").hexdigest()


async def require_sendable(
    email: Email, tenant: str, providers: Iterable[ProviderSettings], store: AttachmentStore | None
) -> None:
    """Raise Unsendable for mail that a worker would quarantine. A template is not rendered.

    Raises StoreUnreachable if the store cannot say whether it has the tenant's attachments.
    """
    digests = [file.digest for file in email.attachments or () if file.digest]
    # Stored content is not read here, but some providers refuse an empty file.
    stored = {digest: b"" if digest == _OF_NO_BYTES else b"?" for digest in digests}
    message = compose("", _FROM_A_TEMPLATE | email.to_document(), stored)
    _require_a_willing_provider(message, providers)
    if digests:
        await _require_stored(store, tenant, digests)


def _require_a_willing_provider(message: Message, providers: Iterable[ProviderSettings]) -> None:
    """If any would take it, the route decides, and only a worker knows that."""
    refusals: list[Unsendable] = []
    for provider in providers:
        try:
            provider.require_sendable(message)
        except Unsendable as refusal:
            refusals.append(refusal)
        else:
            return
    if refusals:
        raise refusals[0]


async def _require_stored(store: AttachmentStore | None, tenant: str, digests: list[str]) -> None:
    if store is None:
        note = "A digest needs an attachment store. Add [attachments] to the settings."
        raise Unsendable("attachment_store_not_configured", note, "attachments")
    await stored_sizes(store, tenant, digests)
