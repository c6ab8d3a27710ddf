"""One SMTP connection, which knows how far its conversation has got."""

import asyncio
import contextlib
import re
import ssl
from typing import cast

from aiosmtplib import (
    SMTP,
    SMTPException,
    SMTPResponse,
    SMTPResponseException,
    SMTPServerDisconnected,
)

from ...mail.message import Message, Unsendable
from ..contract import Outcome, Result, Scope, as_note
from .helo import own_name
from .replies import Stage, is_hard_bounce, queue_id, read_refusal, refuses_one_recipient
from .settings import SmtpSettings

# What a conversation can end with. TimeoutError and TLS errors are kinds of OSError.
FAILURES = (SMTPException, OSError)

_SIZE = re.compile(r"[0-9]{1,20}")  # RFC 1870
_CHUNK_BYTES = 64 * 1024
_DRAIN_POLL_SECONDS = 0.002


class Connection:
    """It has no timeouts: the caller sets the deadline, and closes it after any failure."""

    def __init__(self, settings: SmtpSettings, tls: ssl.SSLContext) -> None:
        self.stage = Stage.GREETING
        self._settings = settings
        self._server = server = settings.server
        self._transport: asyncio.WriteTransport | None = None
        self._refusals: dict[str, SMTPResponse] = {}
        self._client = SMTP(
            hostname=server.host,
            port=server.port,
            use_tls=server.implicit_tls,
            start_tls=False,
            tls_context=tls,
            timeout=None,
            local_hostname="localhost",  # Never sent. Without one, the client asks DNS.
        )

    async def open(self) -> None:
        await self._client.connect()
        self._keep_transport()
        local_address = self._live_transport().get_extra_info("sockname")[0]
        name = self._settings.helo_name or own_name(local_address)
        await self._client.ehlo(hostname=name)
        if self._settings.requires_starttls:
            self.stage = Stage.STARTTLS
            self._require("STARTTLS")
            await self._client.starttls()
            self._keep_transport()
            await self._client.ehlo(hostname=name)
        if self._server.user:
            self.stage = Stage.LOGIN
            self._require("AUTH")
            await self._client.login(self._server.user, self._server.password)

    async def name_sender(self, message: Message, content: bytes) -> None:
        self.stage = Stage.SENDER
        sender = message.envelope_from or message.sender.address
        options = []
        if address := _international_address([sender, *message.recipients], content):
            if not self._client.supports_extension("smtputf8"):
                note = f"The server takes only ASCII before the @-sign, so not {address!r}."
                raise Unsendable("unsupported_address", note)
            options += [b"SMTPUTF8", b"BODY=8BITMIME"]
        elif not content.isascii() and self._client.supports_extension("8bitmime"):
            options.append(b"BODY=8BITMIME")  # A forwarded mail goes as it is.
        size = len(content)
        limit = self._client.esmtp_extensions.get("size", "")
        if _SIZE.fullmatch(limit) and 0 < int(limit) < size:
            note = f"The server takes {int(limit):,} bytes after encoding. This has {size:,}."
            raise Unsendable("message_too_large", note)
        await self._expect(250, f"MAIL FROM:<{sender}>".encode(), *options)

    async def name_recipients(self, message: Message) -> None:
        """Goes on if someone is accepted and nobody is deferred, so no retry is ever partial."""
        self.stage = Stage.RECIPIENT
        self._refusals = {}
        mailboxes = (*message.to, *message.cc, *message.bcc)
        for mailbox in mailboxes:
            reply = await self._client.execute_command(f"RCPT TO:<{mailbox.address}>".encode())
            if 200 <= reply.code < 300:
                continue
            self._refusals[mailbox.address.lower()] = reply
            if not refuses_one_recipient(*reply):
                raise SMTPResponseException(*reply)
        if len(self._refusals) == len(mailboxes):
            raise SMTPResponseException(*min(self._refusals.values(), key=_finality))

    async def upload(self, content: bytes) -> None:
        """All but the final dot. aiosmtplib's `data` cannot say on which side of it it failed."""
        self.stage = Stage.DATA
        await self._expect(354, b"DATA")
        for start in range(0, len(content), _CHUNK_BYTES):
            chunk = content[start : start + _CHUNK_BYTES].replace(b"\n.", b"\n..")
            if start and content.startswith(b"\n.", start - 1):
                chunk = b"." + chunk
            self._live_transport().write(chunk)
            # aiosmtplib has no public way to wait for the buffer.
            while self._live_transport().get_write_buffer_size() > _CHUNK_BYTES:  # noqa: ASYNC110
                await asyncio.sleep(_DRAIN_POLL_SECONDS)

    async def commit(self, message: Message) -> Result:
        self.stage = Stage.DOT
        reply = await self._expect(250, b".")
        notes = (f"{address}: {refusal}" for address, refusal in self._refusals.items())
        bounced = self._bounced()
        return Result(
            Outcome.ACCEPTED,
            provider_message_id=queue_id(reply.message) or message.id,
            refused=tuple(address for address in self._refusals if address not in bounced),
            bounced=bounced,
            note=as_note("; ".join(notes)) or None,
        )

    def explain(self, error: Exception) -> Result:
        """The result of a conversation that ended with one of FAILURES."""
        if isinstance(error, SMTPResponseException):
            result = read_refusal(self.stage, error.code, error.message)
            if self.stage is Stage.RECIPIENT and result.outcome is Outcome.PERMANENT:
                result.bounced = self._bounced()
            return result
        timed_out = isinstance(error, TimeoutError)
        if self.stage in (Stage.GREETING, Stage.STARTTLS):
            reason = "connect_timeout" if timed_out else "connect_failed"
        else:
            reason = "timeout" if timed_out else "connection_lost"
        outcome = Outcome.UNKNOWN if self.stage is Stage.DOT else Outcome.TRANSIENT
        return Result(outcome, reason, note=as_note(str(error)) or None)

    async def quit(self) -> None:
        """Leave an idle connection. The reply would change nothing, so nobody waits for it."""
        with contextlib.suppress(SMTPServerDisconnected):
            self._live_transport().write(b"QUIT\r\n")
        try:
            await asyncio.sleep(0)  # uvloop writes at the end of its turn.
        finally:
            # An orderly end of TLS waits for the server, and would outlast the event loop.
            self.abort()

    def abort(self) -> None:
        if self._transport is not None:
            self._transport.abort()
        self._client.close()

    async def _expect(self, code: int, *command: bytes) -> SMTPResponse:
        reply = await self._client.execute_command(*command)
        if reply.code // 100 != code // 100:
            raise SMTPResponseException(*reply)
        return reply

    def _bounced(self) -> tuple[str, ...]:
        return tuple(address for address, reply in self._refusals.items() if is_hard_bounce(*reply))

    def _require(self, extension: str) -> None:
        if not self._client.supports_extension(extension):
            raise SMTPResponseException(502, f"The server does not offer {extension}.")

    def _keep_transport(self) -> None:
        # The client forgets it on a failure, while it may still hold unsent bytes.
        self._transport = cast(asyncio.WriteTransport, self._client.transport)

    def _live_transport(self) -> asyncio.WriteTransport:
        if self._transport is None or not self._client.is_connected:
            raise SMTPServerDisconnected("Connection lost")
        return self._transport


def _international_address(envelope: list[str], content: bytes) -> str | None:
    """In the headers, all but an address is encoded."""
    words = [*envelope, *content[: content.index(b"\r\n\r\n")].decode().split()]
    return next((word.strip("<>,") for word in words if not word.isascii()), None)


def _finality(refusal: SMTPResponse) -> tuple[bool, bool]:
    """A relay denial may pass, and so may a refusal in unknown words. A bad address will not."""
    result = read_refusal(Stage.RECIPIENT, *refusal)
    return result.outcome is Outcome.PERMANENT, result.blamed is Scope.MAIL
