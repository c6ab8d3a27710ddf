"""What the routes of one process share."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import orjson
from starlette.requests import Request

from ..connectors.settings import ConnectorSettings
from ..consumers.group_commit import GroupCommit
from ..consumers.settings import DeliverySettings
from ..store.database import Database
from ..store.settings import StoreSettings
from ..streams.settings import KafkaSettings
from .bodies import Bodies
from .calls import Calls
from .console.connections import Connections
from .console.sign_outs import SignOuts
from .console.stream_watch import StreamWatch
from .event_readers import EventReaders
from .known_tokens import KnownTokens
from .shares import Shares
from .store_calls import StoreCalls
from .submitter import Submitter

_CONSOLE_CONNECTIONS = 4
_UPLOAD_THREADS = 32


class Resources:
    def __init__(
        self,
        store: StoreSettings,
        delivery: DeliverySettings,
        kafka: KafkaSettings | None = None,
        connector: ConnectorSettings | None = None,
    ) -> None:
        self.store = store
        self.delivery = delivery
        self.database = Database(store.database_url)
        self.attachments = delivery.attachments and delivery.attachments.open(store.namespace)
        self.calls = Calls(self.database)
        self.tokens = KnownTokens(self.calls)
        self.submitter = Submitter(self.calls)
        self.bodies = Bodies()
        # A page of large mail is slow to unpack, and holds a database connection meanwhile.
        self.lists = Shares("lists", in_all=2, for_a_tenant=1, seconds=10)
        # Uploads share nothing with submissions, which must go on while the store hangs.
        self.upload_bodies = Bodies()
        self.upload_threads = ThreadPoolExecutor(_UPLOAD_THREADS, "upload")
        self.uploads = StoreCalls("uploads", in_all=_UPLOAD_THREADS, for_a_tenant=4, seconds=30)
        self.lookups = StoreCalls("lookups of attachments", in_all=128, for_a_tenant=16, seconds=10)
        # Apart, because webhooks and the console's forms are read before their sender is known.
        self.anonymous_bodies = Bodies()
        self.event_readers = EventReaders(delivery.providers)
        self.reports = GroupCommit(self._commit_reports)
        self.console_turns = asyncio.Semaphore(_CONSOLE_CONNECTIONS)
        self.console_connections = Connections()
        self.sign_outs = SignOuts(store.database_url)
        self.stream_watch = StreamWatch(store.names, kafka, connector)

    def adopt(self, store: StoreSettings, delivery: DeliverySettings) -> None:
        """Changed providers and secrets, for the requests from now on."""
        self.event_readers.adopt(delivery.providers)
        self.store, self.delivery = store, delivery
        self.attachments = delivery.attachments and delivery.attachments.open(store.namespace)
        self.database.log_in_with(store.database_url)
        self.sign_outs.database_url = store.database_url

    async def close(self) -> None:
        await self.event_readers.close()
        await self.database.close()
        self.console_connections.close()

    async def _commit_reports(self, webhooks: list[list[dict[str, Any]]]) -> None:
        reports = [report for webhook in webhooks for report in webhook]
        await self.calls.call("receive_webhooks", events=orjson.dumps(reports).decode())


def resources_of(request: Request) -> Resources:
    return request.app.state.resources
