"""The SMTP stand-in's own connections."""

import asyncio
import gc
import ssl
import sys

from sendonce.sandbox.smtp.server import Server
from sendonce.sandbox.stack.processes import LOOPBACK


async def drop_during_the_handshake():
    server = Server(0, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    served = asyncio.Event()

    async def serve(reader, writer):
        await server.serve(reader, writer)
        served.set()

    async with await asyncio.start_server(serve, LOOPBACK, 0) as listener:
        reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
        await reader.readline()
        writer.write(b"STARTTLS\r\n")
        assert await reader.readline() == b"220 Go ahead\r\n"
        server.drop_connections()
        await asyncio.wait_for(served.wait(), 10)
        writer.close()


def test_a_connection_that_is_dropped_during_its_handshake_ends_cleanly(monkeypatch):
    errors = []
    monkeypatch.setattr(sys, "unraisablehook", lambda caught: errors.append(caught.exc_value))
    asyncio.run(drop_during_the_handshake())
    gc.collect()
    assert errors == []
