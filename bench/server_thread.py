"""An event loop on a thread of its own, for a server inside a benchmark's or a test's process."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class ServerThread:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(30)

    def call(self, function: Callable[[], object]) -> None:
        self.loop.call_soon_threadsafe(function)

    def close(self) -> None:
        self.run(_end_other_tasks())
        self.call(self.loop.stop)
        self._thread.join()
        self.loop.close()


async def _end_other_tasks() -> None:
    # They end by themselves once their connections are cut, unless they wait for something else.
    if others := asyncio.all_tasks() - {asyncio.current_task()}:
        _, waiting = await asyncio.wait(others, timeout=1)
        for task in waiting:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
