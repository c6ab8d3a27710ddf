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
    # Its cookie is about to be replaced, and nobody could sign it out afterwards.
    _end_session(visit)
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


# It needs no database, and no signed form: an older tab's form is signed for an older session.
# Forms from other sites are refused for every page.
@pages.page("POST", "/sign-out", "anyone")
def sign_out(visit: Visit) -> Response:
    _end_session(visit)
    response = redirect(link("/sign-in"))
    response.delete_cookie(COOKIE, path=ROOT)
    return response


def _end_session(visit: Visit) -> None:
    if visit.cookie:
        visit.resources.sign_outs.end(visit.cookie)
