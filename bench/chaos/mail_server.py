"""The stand-in SMTP server, in this process so that a campaign sees each fault strike."""

import asyncio
import logging
import ssl
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sendonce.sandbox.smtp.certificate import make_certificate
from sendonce.sandbox.smtp.faults import FAULTS, Injection
from sendonce.sandbox.smtp.server import PASSWORD, USER, Accepted, Server
from sendonce.sandbox.stack.processes import LOOPBACK, free_port

# asyncio warns at the end of every TLS connection that the server reads as a stream.
logging.getLogger("asyncio").setLevel(logging.ERROR)


@dataclass
class WatchedInjection(Injection):
    struck_at: float | None = None

    def strikes(self, stage: str, recipients: list[str]) -> bool:
        if struck := super().strikes(stage, recipients):
            self.struck_at = time.time()
        return struck


class MailServer:
    def __init__(self, directory: Path) -> None:
        certificate, key = make_certificate(directory)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self._server = Server(0.01, tls)
        self._port = free_port()
        self._loop = asyncio.new_event_loop()
        url = f"smtp://{USER}:{PASSWORD}@{LOOPBACK}:{self._port}"
        self.settings = {"kind": "smtp", "url": url, "tls_ca_file": str(certificate)}

    def __enter__(self) -> Self:
        opening = asyncio.start_server(self._server.serve, LOOPBACK, self._port)
        self._listener = self._loop.run_until_complete(opening)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.clear_faults()
        self._loop.call_soon_threadsafe(self._server.drop_connections)
        self._loop.call_soon_threadsafe(self._listener.close)

    def ledger(self) -> list[Accepted]:
        return list(self._server.ledger)

    def inject(self, fault: str) -> WatchedInjection:
        injection = WatchedInjection(fault)
        self._server.injections.append(injection)
        return injection

    def has_recovered_from(self, injection: WatchedInjection) -> bool:
        ledger, struck_at = self._server.ledger, injection.struck_at
        return bool(struck_at and ledger and ledger[-1].at > struck_at)

    def prompt_waiting_faults(self) -> None:
        """Only a new connection meets a greeting or a login."""
        stages = {FAULTS[one.fault][0] for one in self._server.injections if one.times}
        if stages & {"greeting", "login"}:
            self._loop.call_soon_threadsafe(self._server.drop_connections)

    def clear_faults(self) -> None:
        self._loop.call_soon_threadsafe(self._server.clear_faults)
