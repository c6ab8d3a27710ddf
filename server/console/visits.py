"""What every page shares: who is asking, whether they may, and a connection off the event loop."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Literal
from urllib.parse import parse_qsl

import psycopg
import structlog
from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from ...operations.decision import Decision
from ...operations.typed import trimmed
from ...outbox.model import MEGABYTE
from ...store.connection import Connection
from ...store.errors import OperatorError, describe
from ..problems import Problem
from ..resources import resources_of
from .refusals import Refusal
from .rendering import ROOT, link, redirect, render
from .sessions import COOKIE, Session

log = structlog.get_logger()

Access = Literal["anyone", "reader", "writer"]

_NO_DATABASE = (
    "The database did not answer. While it is down no mail is sent, and none is lost. "
    "Run `sendonce doctor`. If you were changing something, check its state and repeat it."
)
_RETRY_SECONDS = 3


class Visit:
    """One request. Its fields come from the form of a POST, or else from the query."""

    def __init__(self, request: Request, fields: dict[str, str], cleanup: ExitStack) -> None:
        self.request = request
        self.resources = resources_of(request)
        self.cookie = request.cookies.get(COOKIE)
        self.known_session: Session | None = None
        self._fields = fields
        self._cleanup = cleanup

    @cached_property
    def connection(self) -> Connection:
        try:
            url = self.resources.store.database_url
            return self._cleanup.enter_context(self.resources.console_connections.borrow(url))
        except OperatorError:
            # Its text names hosts and logins, and this visitor is not known yet.
            raise Refusal(503, "The database is out of reach", _NO_DATABASE) from None

    @property
    def session(self) -> Session:
        assert self.known_session, "Only a page for operators has a session."
        return self.known_session

    def field(self, name: str) -> str:
        value = self._fields.get(name, "")
        if "\0" in value:
            raise OperatorError("That text holds a NUL character. Type it again.")
        return trimmed(value)

    def address(self, **changes: object) -> str:
        """That of this page, with other values in its query. None takes one out."""
        path = self.request.url.path.removeprefix(ROOT)
        return link(path, **{**self.request.query_params, **changes})

    def decision(self) -> Decision:
        return Decision(self.session.name, self.field("note") or None)

    def show(self, template: str, status: int = 200, /, **values: Any) -> Response:
        session = self.known_session
        shared = {
            "operator": session,
            "csrf": session and session.sign("form"),
            "decision_id": self._fields.get("decision"),
            "namespace": self.resources.store.namespace,
        }
        return render(template, status, **shared, **values)

    def refuse(self, refusal: Refusal, *, retrying: bool = False) -> Response:
        return self.show(
            "refusal",
            refusal.status,
            title=refusal.title,
            advice=refusal.advice,
            # Without the database nobody is known, and the visitor must still be able to leave.
            can_sign_out=bool(self.cookie) and self.known_session is None,
            retry_seconds=_RETRY_SECONDS if retrying else None,
        )


View = Callable[[Visit], Response]


class Pages(APIRouter):
    def page(self, method: str, path: str, access: Access = "reader") -> Callable[[View], View]:
        """The view runs in a thread, once the visitor has proved to have that access."""

        def register(view: View) -> View:
            async def endpoint(request: Request) -> Response:
                fields = await _read_fields(request)
                async with resources_of(request).console_turns:
                    return await run_in_threadpool(_answer, request, fields, view, access)

            self.add_api_route(ROOT + path, endpoint, methods=[method], include_in_schema=False)
            return view

        return register


async def _read_fields(request: Request) -> dict[str, str]:
    if request.method != "POST":
        return dict(request.query_params)
    async with resources_of(request).anonymous_bodies.read(request, ROOT, MEGABYTE) as body:
        try:
            return dict(parse_qsl(body.decode(errors="replace"), max_num_fields=20))
        except ValueError:
            raise Problem(400, "invalid_form", "No form has that many fields.") from None


def _answer(request: Request, fields: dict[str, str], view: View, access: Access) -> Response:
    is_form = request.method == "POST"
    with ExitStack() as cleanup:
        visit = Visit(request, fields, cleanup)
        if is_form and _comes_from_elsewhere(request):
            foreign = Refusal(403, "That form came from another site", "Nothing has changed.")
            return visit.refuse(foreign)
        try:
            if access != "anyone" and not _admit(visit, access):
                return redirect(link("/sign-in", next=_page_to_return_to(request)))
            return view(visit)
        except (Refusal, OperatorError, psycopg.Error) as error:
            refusal = _as_refusal(error)
        if is_form:
            return refusal.redirect()
        return visit.refuse(refusal, retrying=refusal.status == 503)


def _as_refusal(error: Refusal | OperatorError | psycopg.Error) -> Refusal:
    match error:
        case Refusal():
            return error
        case OperatorError():
            return Refusal(400, "That cannot be done", str(error))
        case psycopg.DataError():
            return Refusal(400, "That cannot be done", error.diag.message_primary or "")
        case _:
            log.error("console.failed", error=describe(error))
            return Refusal(503, "The database is out of reach", _NO_DATABASE)


def _page_to_return_to(request: Request) -> str:
    """A form is not sent again after signing in. Its visitor returns to the page that held it."""
    url = request.headers.get("referer", "") if request.method == "POST" else str(request.url)
    return re.sub("^https?://[^/]*", "", url)


def _admit(visit: Visit, access: Access) -> bool:
    """False for a visitor who has to sign in."""
    if not visit.cookie or visit.cookie in visit.resources.sign_outs:
        return False
    session = visit.known_session = Session.resume(visit.connection, visit.cookie)
    if session is None:
        return False
    if visit.request.method == "POST" and not session.signed(visit.field("csrf"), "form"):
        raise Refusal(403, "That form is out of date", "Go back, reload the page and try again.")
    if access == "writer" and session.read_only:
        raise Refusal(403, "Your token is read-only", "Sign in with one that may change things.")
    return True


def _comes_from_elsewhere(request: Request) -> bool:
    """Browsers send Sec-Fetch-Site only over TLS and to localhost, and Origin everywhere."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
