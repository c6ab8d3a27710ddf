import pytest

from sendonce.connectors.connect_api import ConnectApi
from sendonce.connectors.settings import ConnectorSettings
from tests.pipeline.watching import Notifications


@pytest.fixture
def topic(pipeline):
    return Notifications(pipeline)


@pytest.fixture
def connector(pipeline, kafka_connect, store):
    with ConnectApi(ConnectorSettings(connect_url=kafka_connect.url), store.names) as api:
        yield api
