"""The stand-in's side of an SMTP conversation. It delivers nothing."""

import asyncio
import base64
import contextlib
import hashlib
import re
import ssl
import time
import uuid
from dataclasses import dataclass

import aiohttp

from .faults import CUT, HANG, Injection

USER, PASSWORD = "sandbox", "sandbox-password"
MAX_MAIL_BYTES = 40_000_000

_ID_HEADER = re.compile(rb"^X-Sendonce-Id: (\S+)", re.MULTILINE)
_PATH = re.compile(r"<(.*)>")


@dataclass(slots=True)
class Accepted:
    id: str
    notification_id: str | None  # From the header X-Sendonce-Id.
    at: float  # Epoch seconds of arrival.
    sender: str
    to: list[str]  # The envelope's accepted recipients.
    digest: str  # SHA-256 of the mail.


class Server:
    """With `tls` it requires STARTTLS and a login."""

    def __init__(self, latency: float, tls: ssl.SSLContext | None) -> None:
        self.latency = latency
        self.tls = tls
        self.ledger: list[Accepted] = []
        self.injections: list[Injection] = []
        self.connections = 0
        self.service_url: str | None = None  # The HTTP stand-in that sends events for this mail.
        self.released = asyncio.Event()
        self._writers: set[asyncio.StreamWriter] = set()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections += 1
        self._writers.add(writer)
        with contextlib.suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            await _Session(self, reader, writer).run()
        self._writers.discard(writer)
        writer.close()

    async def report(self, row: Accepted, content: bytes) -> None:
        if self.service_url is None:
            return
        mime = base64.b64encode(content).decode()
        mail = {"id": row.id, "sender": row.sender, "to": row.to, "mime": mime}
        url = f"{self.service_url}/_sandbox/smtp-mail"
        async with aiohttp.request("POST", url, json=mail, raise_for_status=True):
            pass

    def clear_faults(self) -> None:
        self.injections.clear()
        self.released.set()
        self.released = asyncio.Event()

    def drop_connections(self) -> None:
        for writer in self._writers:
            writer.transport.abort()

    def reset(self) -> None:
        self.clear_faults()
        self.drop_connections()
        self.ledger.clear()
        self.service_url = None
        self.connections = 0


class _Session:
    def __init__(
        self, server: Server, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._server = server
        self._reader = reader
        self._writer = writer
        self._awaits_tls = self._awaits_login = server.tls is not None
        self._sender: str | None = None
        self._recipients: list[str] = []

    async def run(self) -> None:
        if not await self._answer("greeting", "220 sandbox ESMTP"):
            return
        while line := (await self._reader.readline()).decode().strip():
            verb, _, argument = line.partition(" ")
            if verb.upper() == "QUIT":
                self._say("221 Bye")
                return
            await self._obey(verb.upper(), argument)

    async def _obey(self, verb: str, argument: str) -> None:
        path = _PATH.search(argument)
        match verb:
            case "EHLO":
                lines = ["250-sandbox", "250-8BITMIME", "250-SMTPUTF8"]
                if self._server.tls:
                    lines.append("250-STARTTLS" if self._awaits_tls else "250-AUTH PLAIN")
                self._say("\r\n".join([*lines, f"250 SIZE {MAX_MAIL_BYTES}"]))
            case "STARTTLS" if self._server.tls and self._awaits_tls:
                self._say("220 Go ahead")
                plain = self._writer.transport
                try:
                    await self._writer.start_tls(self._server.tls)
                except AttributeError:
                    # What asyncio raises for a connection dropped during the handshake. It has then
                    # taken the writer's transport away, which its own finaliser needs.
                    self._writer._transport = plain  # pyright: ignore[reportAttributeAccessIssue]
                    raise EOFError from None
                self._awaits_tls = False
            case "AUTH" if not self._awaits_tls:
                if base64.b64decode(argument.partition(" ")[2]) != f"\0{USER}\0{PASSWORD}".encode():
                    self._say("535 5.7.8 Authentication credentials invalid")
                elif await self._answer("login", "235 Welcome"):
                    self._awaits_login = False
            case "MAIL" if self._awaits_login:
                self._say("530 5.7.0 Authentication required")
            case "MAIL" if path and self._sender is None:
                if await self._answer("sender", "250 Ok"):
                    self._sender = path[1]
            case "RCPT" if path and self._sender is not None:
                if await self._answer("recipient", "250 Ok", [path[1]]):
                    self._recipients.append(path[1])
            case "DATA" if self._recipients:
                if await self._answer("data", "354 Go ahead"):
                    await self._receive()
                    self._sender, self._recipients = None, []
            case "RSET":
                self._sender, self._recipients = None, []
                self._say("250 Ok")
            case _:
                self._say("503 5.5.1 Not now")

    async def _receive(self) -> None:
        content = (await self._reader.readuntil(b"\r\n.\r\n"))[:-3].replace(b"\r\n..", b"\r\n.")
        if await self._spoil("dot", self._recipients):
            return
        named = _ID_HEADER.search(content.partition(b"\r\n\r\n")[0])
        row = Accepted(
            id=uuid.uuid4().hex,
            notification_id=named[1].decode() if named else None,
            at=time.time(),
            sender=self._sender or "",
            to=self._recipients,
            digest=hashlib.sha256(content).hexdigest(),
        )
        self._server.ledger.append(row)
        await self._server.report(row, content)
        if self._server.latency:
            await asyncio.sleep(self._server.latency)
        await self._answer("kept", f"250 2.0.0 Ok: queued as {row.id}")

    async def _answer(self, stage: str, reply: str, recipients: list[str] | None = None) -> bool:
        """False if a fault answered instead."""
        if await self._spoil(stage, recipients or self._recipients):
            return False
        self._say(reply)
        return True

    async def _spoil(self, stage: str, recipients: list[str]) -> bool:
        struck = (one.effect for one in self._server.injections if one.strikes(stage, recipients))
        effect = next(struck, None)
        if effect is None:
            return False
        if effect == HANG:
            await self._server.released.wait()
        if effect in (CUT, HANG):
            raise ConnectionAbortedError
        self._say(effect)
        return True

    def _say(self, reply: str) -> None:
        if self._writer.is_closing():
            raise ConnectionAbortedError
        self._writer.write(f"{reply}\r\n".encode())
