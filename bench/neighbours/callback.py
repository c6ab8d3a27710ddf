"""An access callback that allows all mail, but first does a case's harm for the bad tenant's."""

import json
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sendonce.sandbox.stack.processes import LOOPBACK

from .stage import BAD, Stage

_ALLOWED = b'HTTP/1.1 200 OK\r\nContent-Length: 15\r\n\r\n{"allow": true}'


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


def start_callback(stage: Stage, harm: Callable[[], object]) -> dict[str, str]:
    """Returns the settings that make a worker ask it."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle(self) -> None:
            # Workers give up on calls, and are killed in them.
            with suppress(OSError, ValueError):
                super().handle()

        def do_POST(self) -> None:
            check = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if check["tenant"] == BAD:
                harm()
            self.wfile.write(_ALLOWED)

    server = stage.cleanup.enter_context(_Server((LOOPBACK, 0), Handler))
    threading.Thread(target=server.serve_forever, args=[0.1]).start()
    stage.cleanup.callback(server.shutdown)
    return {
        "access__url": f"http://{LOOPBACK}:{server.server_port}/",
        "access__secret": secrets.token_hex(32),
    }
