"""What the routes of one process share."""

from starlette.requests import Request

from ..consumers.settings import DeliverySettings
from ..store.database import Database
from ..store.settings import StoreSettings
from .bodies import Bodies
from .calls import Calls
from .known_tokens import KnownTokens
from .submitter import Submitter


class Resources:
    def __init__(self, store: StoreSettings, delivery: DeliverySettings) -> None:
        self.store = store
        self.delivery = delivery
        self.database = Database(store.database_url)
        self.attachments = delivery.attachments and delivery.attachments.open(store.namespace)
        self.calls = Calls(self.database)
        self.tokens = KnownTokens(self.calls)
        self.submitter = Submitter(self.calls)
        self.bodies = Bodies()


def resources_of(request: Request) -> Resources:
    return request.app.state.resources
