"""Signing in and out."""

from starlette.responses import Response

from .rendering import ROOT, link, redirect
from .sessions import COOKIE, LIFETIME_SECONDS, Session
from .visits import Pages, Visit

pages = Pages()


@pages.page("GET", "/sign-in", "anyone")
def ask_for_token(visit: Visit) -> Response:
    return visit.show("sign_in", refused=False)


@pages.page("POST", "/sign-in", "anyone")
def sign_in(visit: Visit) -> Response:
    session = Session.begin(visit.connection, visit.field("token"))
    if session is None:
        return visit.show("sign_in", 403, refused=True)
    # The origin shows the browser's scheme even behind a proxy that ends TLS.
    origin = visit.request.headers.get("origin", str(visit.request.url))
    response = redirect(ROOT)
    response.set_cookie(
        COOKIE,
        session.cookie,
        max_age=LIFETIME_SECONDS,
        path=ROOT,
        secure=origin.startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return response


@pages.page("POST", "/sign-out")
def sign_out(visit: Visit) -> Response:
    visit.session.end(visit.connection)
    response = redirect(link("/sign-in"))
    response.delete_cookie(COOKIE, path=ROOT)
    return response
