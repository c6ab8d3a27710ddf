"""Takes uploads into the attachment store."""

import structlog
from fastapi import APIRouter, Request
from obstore.exceptions import BaseError

from ..consumers.stored_files import StoreUnreachable
from ..operations.tokens import Scope
from ..outbox.attachments import MAX_STORED_BYTES, AttachmentStore
from ..store.connection import Connection
from ..store.errors import describe
from . import openapi
from .answers import Upload
from .callers import authorise
from .calls import QUERIES
from .problems import Problem
from .resources import resources_of

log = structlog.get_logger()
router = APIRouter(prefix="/v1/attachments")


@router.post("", status_code=201, openapi_extra=openapi.UPLOADING)
async def upload(request: Request) -> Upload:
    """Stores the body for this tenant. Uploading it again keeps one copy."""
    resources = resources_of(request)
    caller = await authorise(request, Scope.UPLOAD)
    if resources.attachments is None:
        detail = "Uploads need an attachment store. Add [attachments] to the server's settings."
        raise Problem(404, "attachment_store_not_configured", detail)
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        detail = "Send the file itself as the body, not a form."
        raise Problem(415, "unsupported_media_type", detail, "Content-Type")

    async with resources.bodies.read(request, caller.tenant, MAX_STORED_BYTES) as content:
        try:
            digest = await resources.attachments.put_async(content, tenant=caller.tenant)
        except (OSError, BaseError) as error:
            log.error("attachment_store.unreachable", error=describe(error))
            raise StoreUnreachable from None
    return Upload(digest=digest, size=len(content))


def mark_if_new(store: AttachmentStore, connection: Connection) -> None:
    """Without its marker, an empty store looks unreachable, and no digest could be refused.

    Once mail refers to the store, a missing marker may mean an unmounted volume, and stays so.
    """
    with connection.transaction():
        [in_use] = connection.execute(QUERIES["store_is_in_use"])
    if not in_use["found"]:
        try:
            store.mark()
        except (OSError, BaseError) as error:
            log.error("attachment_store.unreachable", error=describe(error))
