"""The server's routes without a socket. An exception in one of them fails the test."""

import httpx
from structlog.testing import capture_logs

from sendonce.consumers.settings import DeliverySettings
from sendonce.server.app import create_app
from sendonce.server.resources import Resources
from tests.fuzz.mutations import KIM
from tests.fuzz.scripted import SECRET


class Served:
    def __init__(self, runner, store, providers):
        self._run = runner.run
        self.settings = DeliverySettings(providers=providers)
        self._resources = Resources(store, self.settings)
        transport = httpx.ASGITransport(create_app(self._resources))
        self._client = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run(self._client.aclose())
        self._run(self._resources.close())

    def request(self, method, path, headers, body=b"", **options):
        raw = {name: value.encode("latin-1") for name, value in headers.items()}
        with capture_logs() as logs:
            answer = self._run(
                self._client.request(method, path, headers=raw, content=body, **options)
            )
        assert answer.status_code < 500, answer.text
        assert SECRET not in answer.text
        assert_nothing_private_in(logs)
        return answer


def assert_nothing_private_in(value):
    assert KIM not in str(value).lower()
    assert SECRET not in str(value)
