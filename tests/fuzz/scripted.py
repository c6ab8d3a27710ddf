"""The settings of each HTTP provider, and a network that gives the replies it is told to."""

from sendonce.consumers.providers.http.client import Reply
from tests.fuzz.mutations import written

SECRET = "dummy-secret-0123456789"
NOWHERE = "http://127.0.0.1:9"  # Never reached: `Network` takes every request.

_ACCOUNTS = {
    "resend": {"api_key": SECRET},
    "postmark": {"api_key": SECRET},
    "sendgrid": {"api_key": SECRET},
    "mailgun": {"api_key": SECRET, "domain": "mg.shop.example"},
    "ses": {
        "region": "eu-west-1",
        "configuration_set": "mail",
        "access_key_id": "AKIDDUMMY",
        "secret_access_key": SECRET,
    },
}
TABLES = {kind: {"kind": kind, "base_url": NOWHERE, **keys} for kind, keys in _ACCOUNTS.items()}


def reply(status, body=b"", headers=None):
    return Reply(status, headers or {}, body if isinstance(body, bytes) else written(body))


class Network:
    """Stands in for `HttpClient.call`."""

    def __init__(self):
        self.answer()

    def answer(self, *replies):
        """In turn, and the last one from then on."""
        self._replies, self.requests = replies, []

    async def call(self, request, timeout_seconds):
        self.requests.append(request)
        return self._replies[min(len(self.requests), len(self._replies)) - 1]
