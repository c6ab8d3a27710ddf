"""Loopback relays that can be cut, slowed or led elsewhere: python relay.py PORT.

PORT takes one line of JSON for each connection: a relay's `port` and its changed attributes. The
answer is how many pieces of data that relay has ever held back.
"""

import asyncio
import json
import sys
from collections import deque

import uvloop

LOOPBACK = "127.0.0.1"


class Relay:
    def __init__(self) -> None:
        self.target = 0
        self.delay = 0.0
        self.is_cut = False
        self.held_back = 0
        self.ends: set[End] = set()

    def change(self, resets: bool = False, **attributes: object) -> None:
        vars(self).update(attributes)
        for end in list(self.ends):
            if resets:
                end.reset()
            else:
                end.pass_on()


class End(asyncio.Protocol):
    """One socket. What it receives goes to its peer in order, and None stands for its closing."""

    def __init__(self, relay: Relay, peer: "End | None" = None) -> None:
        self._relay = relay
        self._peer = peer
        self._waiting: deque[tuple[float, bytes | None]] = deque()
        self._loop = asyncio.get_running_loop()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._relay.ends.add(self)
        if self._peer:
            self._peer._peer = self
            self._peer.pass_on()
        else:
            self._connecting = self._loop.create_task(self._connect())

    def data_received(self, data: bytes | None) -> None:
        relay = self._relay
        relay.held_back += bool(data and (relay.is_cut or relay.delay))
        self._waiting.append((self._loop.time() + relay.delay, data))
        if len(self._waiting) == 1:
            self.pass_on()

    def connection_lost(self, _: Exception | None) -> None:
        self.data_received(None)

    def pass_on(self) -> None:
        while self._waiting and self._peer and not self._relay.is_cut:
            due, data = self._waiting[0]
            if due > self._loop.time():
                self._loop.call_at(due + 0.001, self.pass_on)
                return
            self._waiting.popleft()
            if data is None:
                self._relay.ends.discard(self)
                self._peer._transport.close()
            elif not self._peer._transport.is_closing():
                self._peer._transport.write(data)

    def reset(self) -> None:
        self._waiting.clear()
        self._relay.ends.discard(self)
        self._transport.abort()

    async def _connect(self) -> None:
        relay = self._relay
        try:
            await self._loop.create_connection(lambda: End(relay, self), LOOPBACK, relay.target)
        except OSError:
            self.reset()


async def serve(control_port: int) -> None:
    relays: dict[int, Relay] = {}

    async def obey(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        changes = json.loads(await reader.readline())
        if (port := changes.pop("port")) not in relays:
            relays[port] = Relay()
            await asyncio.get_running_loop().create_server(
                lambda: End(relays[port]), LOOPBACK, port, backlog=1024
            )
        relays[port].change(**changes)
        writer.write(b"%d\n" % relays[port].held_back)
        writer.close()

    server = await asyncio.start_server(obey, LOOPBACK, control_port)
    print("listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
