"""An application's endpoint for status events, on loopback, which can be made to fail."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from aiohttp import web

from bench.server_thread import ServerThread
from sendonce.sandbox.stack.processes import free_port

SECRET = "whsec_ZHVtbXktc2VjcmV0LWZvci1zdGF0dXMtZXZlbnRz"
HANG = 0


class Post(NamedTuple):
    headers: dict[str, str]
    body: bytes
    event: dict[str, Any]
    status: int


class Endpoint:
    """A context manager. `answer` gives the status for an event, or HANG."""

    def __init__(self) -> None:
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}/mail-events"
        self.answer: Callable[[dict[str, Any]], int] = lambda _: 204
        self.posts: list[Post] = []

    def __enter__(self) -> Self:
        self._thread = ServerThread()
        self._thread.run(self._listen())
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.run(self._runner.cleanup())
        self._thread.close()

    def taken(self) -> list[dict[str, Any]]:
        return [post.event for post in self.posts if 200 <= post.status < 300]

    async def _listen(self) -> None:
        server = web.Server(self._take, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()

    async def _take(self, request: web.BaseRequest) -> web.Response:
        body = await request.read()
        event = json.loads(body)
        status = self.answer(event)
        self.posts.append(Post(dict(request.headers), body, event, status))
        if status == HANG:
            await asyncio.Event().wait()
        return web.Response(status=status, headers={"Location": "/elsewhere"})
