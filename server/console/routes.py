"""The operator's console: every page, and the stylesheet."""

from fastapi import APIRouter
from starlette.responses import Response

from . import dead_letters, notifications, overview, sign_in, tenants
from .rendering import ROOT, STYLESHEET, redirect

router = APIRouter(include_in_schema=False)
for part in (overview, sign_in, notifications, dead_letters, tenants):
    router.include_router(part.pages)


@router.get("/")
async def home() -> Response:
    return redirect(ROOT)


@router.get(f"{ROOT}/console.css")
async def stylesheet() -> Response:
    # Pages ask for it by a checksum.
    return Response(STYLESHEET, media_type="text/css", headers={"Cache-Control": "max-age=86400"})
