"""`sendonce serve`, and the good tenant's urgent mail by way of it."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from bench.rig import SHORT, sleep_until
from sendonce.sandbox.installation import SENDONCE
from sendonce.sandbox.stack.health import is_healthy
from sendonce.sandbox.stack.processes import LOOPBACK, Process, free_port

from .good_tenant import REFUSED
from .stage import Stage

# The usual limit of a service.
OPEN_FILES = 1024

_LIMITED = ("sh", "-c", f'ulimit -n {OPEN_FILES} && exec "$@"', "sh", *SENDONCE)
_MAIL = SHORT | {"to": "kim@mail.example", "text": "Please read them. " * 2300}  # 40 kB
_TIMEOUT_SECONDS = 4


class Api:
    def __init__(self, stage: Stage, **settings: object) -> None:
        self.port = free_port()
        environment = stage.run.installation.environment(**settings)
        server = Process("sendonce serve", [*_LIMITED, "serve", f"--port={self.port}"], environment)
        stage.cleanup.callback(server.start().kill)
        created = stage.command("token", "create", "bench", "--service", "--any-sender-domain")
        self.authorization = f"Bearer {created.stdout.strip()}"
        # A connection for each request, since one that is kept would need no new file.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        self._http = stage.cleanup.enter_context(
            httpx.Client(trust_env=False, limits=limits, timeout=_TIMEOUT_SECONDS)
        )
        server.wait_ready(lambda: is_healthy(self.port))

    def trickle(self, count: int, per_second: float, **options: Any) -> dict[str, float]:
        """Like `Run.trickle`, timed from before the request. No request waits for another."""
        began, submissions = time.monotonic(), []
        with ThreadPoolExecutor(count) as threads:
            for number in range(count):
                sleep_until(began + number / per_second)
                submissions.append((threads.submit(self._submit, **options), time.time()))
        return {submission.result(): moment for submission, moment in submissions}

    def _submit(self, tenant: str, **options: Any) -> str:
        key = uuid.uuid4().hex
        headers = {
            "Authorization": self.authorization,
            "Sendonce-Tenant": tenant,
            "Idempotency-Key": key,
        }
        url = f"http://{LOOPBACK}:{self.port}/v1/notifications"
        try:
            answer = self._http.post(url, headers=headers, json={"email": _MAIL, **options})
            return answer.raise_for_status().json()["id"]
        except httpx.HTTPError:
            return f"{REFUSED} {key}"
