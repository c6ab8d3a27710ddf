"""The application's access endpoint, with its own record of who lost access and when."""

import base64
import json
import secrets
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sendonce.outbox.access import InvalidSignature, verify_access_check
from sendonce.sandbox.stack.processes import LOOPBACK, free_port

from .tenants import DAWDLER

# Its first check takes longer than a worker waits, and the later ones only just less.
_DAWDLING_SECONDS = (1.5, 0.6)


class AccessEndpoint(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__((LOOPBACK, free_port()), _Handler)
        self.secret = base64.b64encode(secrets.token_bytes(32)).decode()
        self.url = f"http://{LOOPBACK}:{self.server_port}/"
        self.revoked_at: dict[str, float] = {}
        self.denied_at: dict[str, float] = {}
        self._dawdled: set[str] = set()
        self._lock = threading.Lock()

    def dawdle(self, mail: str) -> None:
        is_repeat = mail in self._dawdled
        self._dawdled.add(mail)
        time.sleep(_DAWDLING_SECONDS[is_repeat])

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
        try:
            check = verify_access_check(body, dict(self.headers), self.server.secret)
        except InvalidSignature:
            # As from a worker whose clock is wrong.
            self._answer(401, {})
            return
        mail = str(check.notification_id)
        if check.tenant == DAWDLER:
            self.server.dawdle(mail)
        self._answer(200, {"allow": self.server.allows(mail)})

    def _answer(self, status: int, document: dict[str, bool]) -> None:
        answer = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_: object) -> None:
        pass
