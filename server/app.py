"""The HTTP application: a list of routers."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response

from . import attachments, notifications, recipients, webhooks
from .console import routes as console
from .openapi import publish_openapi
from .problems import Problem, answer_with_problems
from .resend import errors as resend_errors
from .resend import reading as resend_reading
from .resend import sending as resend_sending
from .resources import Resources

_probe = APIRouter()


@_probe.get("/healthz")
async def health() -> dict[str, str]:
    """The process answers. It leaves the database out, whose outage no restart would end."""
    return {"status": "ok"}


ROUTERS = [
    notifications.router,
    recipients.router,
    resend_sending.router,
    resend_reading.router,
    attachments.router,
    webhooks.router,
    _probe,
    console.router,
]


def create_app(
    resources: Resources, watch_settings: Callable[[], Coroutine[None, None, None]] | None = None
) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watching = watch_settings and asyncio.create_task(watch_settings())
        yield
        if watching:
            watching.cancel()
        await resources.close()

    # FastAPI's documentation pages would load scripts from other hosts.
    app = FastAPI(
        title="sendonce",
        version=version("sendonce"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        # Its own telemetry would export queries and exceptions, which can hold an address.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.resources = resources
    for router in ROUTERS:
        app.include_router(router)
    answer_with_problems(app, _respond)
    publish_openapi(app)
    return app


def _respond(request: Request, problem: Problem) -> Response:
    if console.serves(request):
        return console.problem_page(problem)
    if resend_errors.are_expected_by(request):
        return resend_errors.error_response(request, problem)
    return problem.response()
