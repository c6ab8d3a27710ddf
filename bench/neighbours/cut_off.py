"""sendonce with every connection to one port refused: python cut_off.py PORT worker.

Another `base_url` would not do, since a worker that has one counts as another provider's.
"""

import asyncio
import runpy
import sys
from typing import Any

import uvloop


def refuse(loop_class: Any, refused_port: int) -> None:
    connect = loop_class.create_connection

    async def create_connection(
        loop: Any, protocol: Any, host: Any = None, port: Any = None, **options: Any
    ) -> Any:
        if port == refused_port:
            raise ConnectionRefusedError
        return await connect(loop, protocol, host, port, **options)

    loop_class.create_connection = create_connection


if __name__ == "__main__":
    port = int(sys.argv.pop(1))
    for loop_class in (uvloop.Loop, asyncio.BaseEventLoop):
        refuse(loop_class, port)
    runpy.run_module("sendonce.cli", run_name="__main__", alter_sys=True)
