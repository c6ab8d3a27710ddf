"""The operator's console: every page, the stylesheet, and errors that no page caught."""

from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response

from ..problems import Problem
from . import (
    dead_letter_decisions,
    dead_letters,
    notifications,
    overview,
    resending,
    search,
    sign_in,
    suppressions,
    tenants,
)
from .refusals import Refusal
from .rendering import ROOT, STYLESHEET, redirect, render
from .visits import Pages, Visit

_EXPLAINED = {
    404: ("There is no such page", "Check the address. A link may have been cut short."),
    405: ("That page only answers a form", "Nothing has changed. Go back to the form."),
}

router = Pages(include_in_schema=False)
for part in (
    overview,
    sign_in,
    search,
    suppressions,
    notifications,
    resending,
    dead_letters,
    dead_letter_decisions,
    tenants,
):
    router.include_router(part.pages)


@router.get("/")
async def home() -> Response:
    return redirect(ROOT)


@router.get(f"{ROOT}/console.css")
async def stylesheet() -> Response:
    # Pages ask for it by a checksum.
    return Response(STYLESHEET, media_type="text/css", headers={"Cache-Control": "max-age=86400"})


@router.page("GET", "/refused/{status:int}/{key}", "anyone")
def refused_form(visit: Visit) -> Response:
    return visit.refuse(Refusal.redirected_to(visit.request))


def serves(request: Request) -> bool:
    return f"{request.url.path}/".startswith(f"{ROOT}/")


def problem_page(problem: Problem) -> Response:
    usual = (HTTPStatus(problem.status).phrase, problem.detail)
    title, advice = _EXPLAINED.get(problem.status, usual)
    page = render("refusal", problem.status, operator=None, title=title, advice=advice)
    page.headers.update(problem.headers or {})
    return page
