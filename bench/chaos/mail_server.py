"""The stand-in SMTP server, in this process so that a campaign sees each fault strike."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.smtp.certificate import make_certificate
from sendonce.sandbox.smtp.faults import FAULTS, Injection
from sendonce.sandbox.smtp.server import PASSWORD, USER, Accepted, Server
from sendonce.sandbox.stack.processes import LOOPBACK, free_port

from ..server_thread import ServerThread

# asyncio warns at the end of every TLS connection that the server reads as a stream.
logging.getLogger("asyncio").setLevel(logging.ERROR)


@dataclass
class _WatchedInjection(Injection):
    on_strike: Callable[[], None] = lambda: None

    def strikes(self, stage: str, recipients: list[str]) -> bool:
        if struck := super().strikes(stage, recipients):
            self.on_strike()
        return struck


class MailServer:
    def __init__(self, directory: Path) -> None:
        certificate, key = make_certificate(directory)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self._server = Server(0.01, tls)
        self._port = free_port()
        self._thread = ServerThread()
        self._struck_at: dict[str, float] = {}
        url = f"smtp://{USER}:{PASSWORD}@{LOOPBACK}:{self._port}"
        self.settings = {"kind": "smtp", "url": url, "tls_ca_file": str(certificate)}

    def __enter__(self) -> Self:
        self._listener = self._thread.run(
            asyncio.start_server(self._server.serve, LOOPBACK, self._port)
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.call(self._listener.close)
        self._thread.call(self._server.clear_faults)
        self._thread.call(self._server.drop_connections)
        self._thread.close()

    def ledger(self) -> list[Accepted]:
        return list(self._server.ledger)

    def accepted_count(self) -> int:
        return len(self._server.ledger)

    def inject(
        self,
        fault: str,
        times: int | None = 1,
        recipient: str | None = None,
        name: str | None = None,
    ) -> None:
        def note_strike() -> None:
            if name:
                self._struck_at[name] = time.time()

        self._server.injections.append(
            _WatchedInjection(fault, times, recipient, on_strike=note_strike)
        )

    def strikes(self) -> dict[str, float]:
        """When each fault that was injected with a `name` last met a command."""
        return dict(self._struck_at)

    def report_to(self, provider: SandboxProvider) -> None:
        self._server.service_url = provider.url

    def prompt_waiting_faults(self) -> None:
        """Only a new connection meets a greeting or a login."""
        stages = {FAULTS[one.fault][0] for one in self._server.injections if one.times}
        if stages & {"greeting", "login"}:
            self._thread.call(self._server.drop_connections)

    def clear_faults(self) -> None:
        self._thread.call(self._server.clear_faults)
