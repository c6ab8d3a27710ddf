"""Takes uploads into the attachment store."""

import structlog
from fastapi import APIRouter, Request
from obstore.exceptions import BaseError

from ..consumers.stored_files import StoreUnreachable
from ..operations.tokens import Scope
from ..outbox.attachments import MAX_STORED_BYTES
from ..store.errors import describe
from . import openapi
from .answers import Upload
from .callers import authorise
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
