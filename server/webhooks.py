"""Takes a provider's signed reports of what became of mail."""

import asyncio

from fastapi import APIRouter, Request, Response

from ..consumers.providers.settings import ResendSettings
from ..operations.delivery_events import read_event
from ..outbox.access import InvalidSignature, verify_signature
from ..outbox.model import MEGABYTE
from .calls import PATIENCE_SECONDS
from .problems import Problem
from .resources import resources_of

router = APIRouter()


@router.post("/webhooks/{provider}", include_in_schema=False)
async def receive(request: Request) -> Response:
    """Answers once the event is committed. After any answer but 200, the provider repeats it."""
    resources, name = resources_of(request), request.path_params["provider"]
    provider = resources.delivery.providers.get(name)
    if not isinstance(provider, ResendSettings):
        raise Problem(404, "not_found", "No provider of that name sends webhooks.")
    if not (keys := provider.webhook_keys):
        raise Problem(401, "no_webhook_secret", "Set webhook_secret for this provider.")

    async with resources.anonymous_bodies.read(request, name, MEGABYTE) as body:
        try:
            webhook_id = verify_signature(body, request.headers, keys, prefix="svix")
        except InvalidSignature as error:
            raise Problem(401, "invalid_signature", str(error)) from None
        report = read_event(name, webhook_id, body)

    if report:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await resources.reports.submit(report)
    return Response()
