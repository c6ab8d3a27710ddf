"""Routes: Resend's API, /healthz, the inbox, and the control API under /_sandbox/."""

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from . import replies
from .emails import MAX_MAIL_BYTES, Emails
from .faults import Injection
from .inbox import Inbox
from .ledger import Ledger
from .options import Options
from .replies import Reply
from .webhooks import Release

# Above Resend's limit, so that a mail just over it gets Resend's answer and not aiohttp's.
MAX_REQUEST_BYTES = MAX_MAIL_BYTES + 10_000_000


class _ClockStep(BaseModel):
    seconds: float = Field(ge=0, allow_inf_nan=False)


class _Server:
    def __init__(self, options: Options) -> None:
        self._initial_options = options
        self._emails = Emails(options)

    def ledger(self) -> Ledger:
        return self._emails.ledger

    async def send(self, request: web.Request) -> web.Response:
        try:
            body = await request.read()
        except ConnectionError:
            return web.Response(status=400)  # The client left before it had sent the mail.
        reply, headers = await self._emails.post(request.headers, body)
        if reply is None:
            if request.transport:
                request.transport.close()
            return web.Response()
        return _response(reply, headers)

    async def domains(self, request: web.Request) -> web.Response:
        return _response(self._emails.list_domains(request.headers))

    async def report(self, request: web.Request) -> web.Response:
        ledger = self._emails.ledger
        match request.match_info["name"]:
            case "ledger":
                bodies = request.query.get("bodies") == "true"
                document = ledger.with_bodies() if bodies else ledger.accepted
            case "requests":
                document = ledger.requests
            case "counts":
                document = {"accepted": len(ledger.accepted), "requests": len(ledger.requests)}
            case "webhooks":
                document = dict(self._emails.webhooks.counts)
            case "options":
                document = self._emails.options.model_dump()
            case _:
                return _response(replies.NOT_FOUND)
        return _response(replies.success(document))

    async def command(self, request: web.Request) -> web.Response:
        try:
            return _response(self._obey(request.match_info["name"], await request.read()))
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, problem['loc'])) or 'body'}: {problem['msg']}"
                for problem in error.errors()
            )
            return _response(replies.invalid("; ".join(problems)))

    def _obey(self, name: str, body: bytes) -> Reply:
        emails = self._emails
        match name:
            case "inject":
                emails.injections.add(Injection.model_validate_json(body))
            case "clear-faults":
                emails.injections.clear()
                emails.release()
            case "release":
                emails.release()
            case "configure":
                changes = Options.model_validate_json(body).model_dump(exclude_unset=True)
                emails.options = emails.options.model_copy(update=changes)
            case "advance-clock":
                emails.keys.advance_clock(_ClockStep.model_validate_json(body).seconds)
            case "release-webhooks":
                emails.webhooks.release(Release.model_validate_json(body), emails.options)
            case "reset":
                emails.webhooks.abandon()
                emails.release()
                self._emails = Emails(self._initial_options)
            case _:
                return replies.NOT_FOUND
        return replies.success({})


def make_app(options: Options) -> web.Application:
    server = _Server(options)
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_post("/emails", server.send)
    app.router.add_get("/domains", server.domains)
    app.router.add_get("/healthz", _health)
    app.router.add_get("/_sandbox/{name}", server.report)
    app.router.add_post("/_sandbox/{name}", server.command)
    app.router.add_routes(Inbox(server.ledger).routes())
    app.router.add_route("*", "/{path:.*}", _unrouted)
    return app


async def _health(_: web.Request) -> web.Response:
    return _response(replies.success({"status": "ok"}))


async def _unrouted(request: web.Request) -> web.Response:
    return _response(replies.WRONG_METHOD if request.path == "/emails" else replies.NOT_FOUND)


def _response(reply: Reply, headers: dict[str, str] | None = None) -> web.Response:
    response = web.Response(
        status=reply.status, body=reply.body, content_type=reply.content_type, headers=headers
    )
    if reply.retry_after is not None:
        response.headers["retry-after"] = reply.retry_after
    return response
