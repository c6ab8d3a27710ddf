"""A loopback TCP proxy that makes a server seem far away: python delaying_proxy.py PORT TO MS."""

import asyncio
import contextlib
import sys

import uvloop

LOOPBACK = "127.0.0.1"


async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, seconds: float) -> None:
    loop = asyncio.get_running_loop()
    on_the_way = asyncio.Queue[tuple[float, bytes]]()

    async def deliver() -> None:
        while True:
            due, data = await on_the_way.get()
            await asyncio.sleep(due - loop.time())
            sink.write(data)

    delivering = asyncio.create_task(deliver())
    with contextlib.suppress(OSError):
        while data := await source.read(1 << 20):
            on_the_way.put_nowait((loop.time() + seconds, data))
    delivering.cancel()
    sink.close()


async def serve(port: int, target: int, round_trip_ms: int) -> None:
    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(LOOPBACK, target)
        one_way = round_trip_ms / 2000
        await asyncio.gather(carry(reader, far_writer, one_way), carry(far_reader, writer, one_way))

    server = await asyncio.start_server(connected, LOOPBACK, port)
    print("listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(*map(int, sys.argv[1:])))
