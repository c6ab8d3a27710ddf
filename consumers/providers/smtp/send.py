"""The SMTP adapter: one mail transaction, on one of a bounded number of reused connections."""

import asyncio
import re
import time
from collections import deque
from dataclasses import replace

from aiosmtplib import SMTPResponseException

from ....store.tls import tls_context
from ...mail.message import Message, Unsendable, one_line
from ...mail.mime import mime_bytes, off_loop
from ...mail.mime_headers import encoded_words
from ..contract import Outcome, Provider, Result, Scope, fingerprint_of, own_refusal
from .connection import FAILURES, Connection
from .settings import SmtpSettings

IDLE_SECONDS = 5.0

# Shares of the deadline. The wait for a connection has its own, whether it is used or not, so
# waiting never shortens the conversation. The dot is written only with time left for its reply.
_WAITING_SHARE = 0.1
_SHARE_BEFORE_THE_DOT = 0.6
_SHARE_TO_PROVE_ALIVE = 0.1
# Waiting mail has a started attempt, which a crash would leave in doubt.
_LONGEST_WAIT_SECONDS = 1.0
_REST_WHEN_BUSY_SECONDS = 0.1
# A header is folded only at spaces, and a line with its name must stay under 998 characters.
_CANNOT_GO_AS_IT_IS = re.compile(r"[^ -~]|(?<![^ ])[^ ]{850}| {100}")


class SmtpProvider(Provider):
    def __init__(self, settings: SmtpSettings) -> None:
        server = settings.server
        self.fingerprint = fingerprint_of(
            "smtp", server.host, server.port, server.user, server.password
        )
        self._settings = settings
        self._tls = tls_context(settings.tls_ca_file)
        self._places = asyncio.Semaphore(settings.connections)
        self._idle: deque[tuple[float, Connection]] = deque()

    async def send(self, message: Message, timeout_seconds: float) -> Result:
        patience = min(timeout_seconds * _WAITING_SHARE, _LONGEST_WAIT_SECONDS)
        try:
            async with asyncio.timeout(patience):
                await self._places.acquire()
        except TimeoutError:
            return Result(
                Outcome.THROTTLED,
                "connections_busy",
                retry_after_seconds=_REST_WHEN_BUSY_SECONDS,
                scope=Scope.MAIL,
            )
        try:
            return await self._converse(message, timeout_seconds - patience)
        except Unsendable as refusal:
            return own_refusal(refusal)
        finally:
            self._places.release()

    async def check(self, timeout_seconds: float) -> Result | None:
        connection = Connection(self._settings, self._tls)
        try:
            async with asyncio.timeout(timeout_seconds):
                await connection.open()
        except FAILURES as error:
            connection.abort()
            return connection.explain(error)
        await connection.quit()
        return None

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop()[1].quit()

    async def _converse(self, message: Message, seconds: float) -> Result:
        began = asyncio.get_running_loop().time()
        message = _with_service_headers(message, self._settings.smtp_headers(message))
        content = await off_loop(message, mime_bytes, message)
        reused = await self._take_idle()
        connection = reused or Connection(self._settings, self._tls)
        is_reusable = False
        try:
            async with asyncio.timeout_at(began + seconds * _SHARE_BEFORE_THE_DOT):
                if reused and not await _resume(reused, message, content, seconds):
                    reused.abort()
                    connection = Connection(self._settings, self._tls)
                if connection is not reused:
                    await connection.open()
                    await connection.name_sender(message, content)
                await connection.name_recipients(message)
                await connection.upload(content)
            async with asyncio.timeout_at(began + seconds):
                result = await connection.commit(message)
            is_reusable = True
        except FAILURES as error:
            return connection.explain(error)
        finally:
            if not is_reusable:
                connection.abort()
        self._idle.append((time.monotonic(), connection))
        return result

    async def _take_idle(self) -> Connection | None:
        while self._idle and time.monotonic() - self._idle[0][0] > IDLE_SECONDS:
            await self._idle.popleft()[1].quit()
        return self._idle.pop()[1] if self._idle else None


async def _resume(connection: Connection, message: Message, content: bytes, seconds: float) -> bool:
    """Begin a mail on a used connection. False if it is closed, silent or worn out."""
    try:
        async with asyncio.timeout(seconds * _SHARE_TO_PROVE_ALIVE):
            await connection.name_sender(message, content)
    except FAILURES as error:
        is_reply = isinstance(error, SMTPResponseException)
        if is_reply and connection.explain(error).outcome is not Outcome.TRANSIENT:
            raise
        return False
    return True


def _with_service_headers(message: Message, headers: dict[str, str]) -> Message:
    """Such as our ID and the tags. They replace a caller's headers of the same names."""
    if not headers:
        return message
    taken = {name.lower() for name in headers}
    kept = {name: value for name, value in message.headers.items() if name.lower() not in taken}
    added = {name: _foldable(value) for name, value in headers.items()}
    return replace(message, headers=kept | added)


def _foldable(value: str) -> str:
    return encoded_words(one_line(value)) if _CANNOT_GO_AS_IT_IS.search(value) else value
