"""The real `Sender` in this process, steered by synchronous tests."""

import asyncio
import threading

from pydantic import SecretStr

from sendonce.consumers.capacity import Capacity
from sendonce.consumers.mail.compose import compose
from sendonce.consumers.providers.contract import Outcome, Result
from sendonce.consumers.settings import DeliverySettings
from sendonce.consumers.worker import Sender
from sendonce.sandbox.installation import SANDBOX_REQUESTS_PER_SECOND
from sendonce.store.database import Database

# Below the database's microsecond, so the sweep takes new mail without the clock being moved.
AT_ONCE = 1e-9
PATIENCE_SECONDS = 60
# The room of a worker that holds nothing.
IDLE = Capacity(512).describe() | {"is_behind": False}
# Of the attachment store.
NAMESPACE = "shop"


def _for_a_still_clock(given):
    """At the stand-in's usual rate, a quick machine claims again before the next token is due."""
    providers = {name: dict(table) for name, table in given["providers"].items()}
    for table in providers.values():
        if table.get("requests_per_second") == SANDBOX_REQUESTS_PER_SECOND:
            table["requests_per_second"] = 1e9
    return DeliverySettings(**given | {"providers": providers})


class LoudDatabase(Database):
    """Prints what a worker only names, so that a failed test shows it."""

    def on_error(self, error):
        print(error.diag.message_primary, error.diag.context)
        super().on_error(error)


class Worker:
    """Does nothing until told to. Its event loop has a thread of its own."""

    def __init__(self, loop, database_url, settings):
        self._loop = loop
        self._given = {"recovery_seconds": AT_ONCE} | settings
        self.settings = _for_a_still_clock(self._given)
        self.database = LoudDatabase(SecretStr(database_url))
        stored = self.settings.attachments
        self.attachments = stored and stored.open(NAMESPACE)
        self.sender = self._call(Sender, self.database, self.settings, self.attachments)

    def begin(self, coroutine):
        """Set a coroutine going, and return its future."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def wait(self, coroutine):
        return self.begin(coroutine).result(PATIENCE_SECONDS)

    def run(self):
        """Send all that can be sent at the clock's present time."""
        self.wait(self.sender.run_until_idle())

    def run_in_background(self):
        return self.begin(self.sender.run_until_idle())

    def stop(self):
        """Ask a `sender.run()` to drain and return."""
        self._call(self.sender.dispatcher.stop)

    def sweep(self):
        return self.wait(self.sender.sweep_once())

    def offer(self, notification_id):
        """Hand over an ID as the stream does. The event is set when its offset may be committed."""
        finished = threading.Event()
        self._call(self.sender.dispatcher.offer, notification_id, finished.set)
        return finished

    # The single steps of a delivery, for tests that put something between them.

    def claim(self, slots=100, free_bytes=10**9):
        return self.whole_claim(slots, free_bytes).leases

    def whole_claim(self, slots=100, free_bytes=10**9):
        self.sweep()
        room = IDLE | {"bytes": free_bytes}
        return self.wait(self.sender.claims.claim([], recover=True, slots=slots, room=room))

    def start(self, lease):
        return self.wait(
            self.sender.claims.start(lease, {"recipients": lease.email["to"], "to_count": 1})
        )

    def send(self, lease):
        """Make the request, and return its result without recording it."""

        async def request():
            adapter = self.settings.providers[lease.provider].open()
            try:
                return await adapter.send(compose(lease.id, lease.email), PATIENCE_SECONDS)
            finally:
                await adapter.close()

        return self.wait(request())

    def record(self, lease, result):
        self.wait(self.sender.claims.record([(lease, result)]))

    def adopt(self, **changes):
        """As if its files had changed."""
        self.settings = _for_a_still_clock(self._given | changes)
        stored = self.settings.attachments
        self.attachments = stored and stored.open(NAMESPACE)
        self._call(self.sender.adopt, self.settings, self.attachments)

    def move_to(self, database_url):
        """As if the database's address now led to another server."""
        self.wait(self.database.close())
        self.database.__init__(SecretStr(database_url))

    def close(self):
        self.wait(self.sender.close())
        self.wait(self.database.close())

    def _call(self, function, *arguments):
        async def inside_the_loop():
            return function(*arguments)

        return self.wait(inside_the_loop())


def run_together(*workers):
    for running in [worker.run_in_background() for worker in workers]:
        running.result(PATIENCE_SECONDS)


def cut_off(worker):
    """Returns a function that mends the worker's network."""
    adapter = worker.sender.claims.providers.by_name["main"].adapter

    async def fail(*_):
        return Result(Outcome.TRANSIENT, "connect_failed")

    adapter.send = adapter.check = fail
    return lambda: (delattr(adapter, "send"), delattr(adapter, "check"))
