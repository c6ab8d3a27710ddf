"""sendonce with every connection to one port refused: python cut_off.py PORT worker.

Another `base_url` would not do, since a worker that has one counts as another provider's.
"""

import asyncio
import runpy
import sys
from typing import Any

import uvloop


def refuse(loop_class: Any, refused_port: int) -> None:
    connect = loop_class.sock_connect

    async def sock_connect(loop: Any, sock: Any, address: Any) -> None:
        if address[1] == refused_port:
            raise ConnectionRefusedError
        await connect(loop, sock, address)

    loop_class.sock_connect = sock_connect


if __name__ == "__main__":
    port = int(sys.argv.pop(1))
    for loop_class in (uvloop.Loop, asyncio.BaseEventLoop):
        refuse(loop_class, port)
    runpy.run_module("sendonce.cli", run_name="__main__", alter_sys=True)
