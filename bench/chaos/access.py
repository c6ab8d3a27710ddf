"""The application's access endpoint, with its own record of who lost access and when."""

import base64
import json
import secrets
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sendonce.outbox.access import verify_access_check
from sendonce.sandbox.stack.processes import LOOPBACK, free_port


class AccessEndpoint(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__((LOOPBACK, free_port()), _Handler)
        self.secret = base64.b64encode(secrets.token_bytes(32)).decode()
        self.url = f"http://{LOOPBACK}:{self.server_port}/"
        self.revoked_at: dict[str, float] = {}
        self.denied_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def revoke(self, mail: str) -> None:
        with self._lock:
            self.revoked_at.setdefault(mail, time.time())

    def allows(self, mail: str) -> bool:
        with self._lock:
            if mail in self.revoked_at:
                self.denied_at.setdefault(mail, time.time())
            return mail not in self.revoked_at


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: AccessEndpoint

    def handle(self) -> None:
        # Workers are killed in the middle of calls.
        with suppress(OSError):
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            return
        check = verify_access_check(body, dict(self.headers), self.server.secret)
        answer = json.dumps({"allow": self.server.allows(str(check.notification_id))}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_: object) -> None:
        pass
