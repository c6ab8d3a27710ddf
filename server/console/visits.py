"""What every page shares: who is asking, whether they may, and a connection off the event loop."""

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
from ...store.connection import Connection, connect_read_committed
from ...store.errors import OperatorError, describe
from ..problems import Problem
from ..resources import resources_of
from .rendering import ROOT, link, redirect, render
from .sessions import COOKIE, Session

log = structlog.get_logger()

Access = Literal["anyone", "reader", "writer"]

_NO_DATABASE = (
    "The database did not answer. While it is down no mail is sent, and none is lost. "
    "Run `sendonce doctor`. If you were changing something, check its state and repeat it."
)


class Refusal(Exception):
    """Ends a request with a page that says why."""

    def __init__(self, status: int, title: str, advice: str) -> None:
        super().__init__(title)
        self.status, self.title, self.advice = status, title, advice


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
            return self._cleanup.enter_context(connect_read_committed(url))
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

    def decision(self) -> Decision:
        return Decision(self.session.name, self.field("note") or None)

    def show(self, template: str, status: int = 200, /, **values: Any) -> Response:
        session = self.known_session
        shared = {
            "operator": session,
            "csrf": session and session.sign("form"),
            "namespace": self.resources.store.namespace,
        }
        return render(template, status, **shared, **values)

    def refuse(self, status: int, title: str, advice: str) -> Response:
        # Without the database nobody is known, and the visitor must still be able to leave.
        can_sign_out = bool(self.cookie) and self.known_session is None
        return self.show("refusal", status, title=title, advice=advice, can_sign_out=can_sign_out)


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
    with ExitStack() as cleanup:
        visit = Visit(request, fields, cleanup)
        try:
            if request.method == "POST" and _comes_from_elsewhere(request):
                raise Refusal(403, "That form came from another site", "Nothing has changed.")
            if access != "anyone" and not _admit(visit, access):
                return redirect(link("/sign-in"))
            return view(visit)
        except Refusal as refusal:
            return visit.refuse(refusal.status, refusal.title, refusal.advice)
        except OperatorError as error:
            return visit.refuse(400, "That cannot be done", str(error))
        except psycopg.DataError as error:
            return visit.refuse(400, "That cannot be done", error.diag.message_primary or "")
        except psycopg.Error as error:
            log.error("console.failed", error=describe(error))
            return visit.refuse(503, "The database is out of reach", _NO_DATABASE)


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
