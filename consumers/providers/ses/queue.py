"""SES's events from an SQS queue. Its policy says who may write, so no signature is checked."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urljoin

import orjson
import structlog

from ....outbox.model import MEGABYTE
from ..contract import Outcome, RequestFailed, Result
from ..events import Event, EventQueue
from ..http.client import HttpClient, Request
from ..json_reading import as_text, json_object, objects_in
from .events import read_events
from .replies import read_failure
from .settings import SesService
from .signing import SigningClient

log = structlog.get_logger()

# The first two are the most that SQS allows.
WAIT_SECONDS = 20
_MOST_MESSAGES = 10
_HIDDEN_SECONDS = 60
_REQUEST_SECONDS = 10.0
# Room for the largest messages with every character escaped: a refused reply would come back.
_MAX_REPLY_BYTES = _MOST_MESSAGES * 7 * MEGABYTE


class SqsEvents(EventQueue):
    def __init__(self, settings: SesService, queue_url: str, region: str) -> None:
        self._queue_url = queue_url
        self._topic_arn = settings.topic_arn
        self._http = HttpClient(settings.tls_ca_file)
        self._aws = SigningClient(self._http, settings, "sqs", region)

    async def poll(self, store: Callable[[list[Event]], Awaitable[None]]) -> None:
        messages = await self._receive(_MOST_MESSAGES, WAIT_SECONDS, _HIDDEN_SECONDS)
        if events := [event for message in messages for event in self._events_of(message)]:
            await store(events)
        if messages:
            await self._delete(messages)

    async def check(self) -> None:
        # A message that is hidden for no time stays there for the workers.
        await self._receive(most=1, wait_seconds=0, hidden_seconds=0)

    async def close(self) -> None:
        await self._http.close()

    def _events_of(self, message: dict[str, Any]) -> list[Event]:
        document = json_object(message.get("Body"))
        if "TopicArn" not in document:  # Raw message delivery.
            return read_events(message.get("MessageId"), document)
        if self._topic_arn not in (None, document["TopicArn"]):
            log.warning("sqs.foreign_topic_dropped")
            return []
        return read_events(document.get("MessageId"), json_object(document.get("Message")))

    async def _receive(
        self, most: int, wait_seconds: int, hidden_seconds: int
    ) -> list[dict[str, Any]]:
        arguments = {
            "MaxNumberOfMessages": most,
            "WaitTimeSeconds": wait_seconds,
            "VisibilityTimeout": hidden_seconds,
        }
        answer = await self._ask("ReceiveMessage", arguments, wait_seconds + _REQUEST_SECONDS)
        messages = objects_in(answer.get("Messages"))
        if answer.get("Messages") and not messages:
            raise RequestFailed(Result(Outcome.UNKNOWN, "unexpected_reply"))
        return messages

    async def _delete(self, messages: list[dict[str, Any]]) -> None:
        entries = [
            {"Id": str(place), "ReceiptHandle": as_text(message.get("ReceiptHandle"))}
            for place, message in enumerate(messages)
        ]
        answer = await self._ask("DeleteMessageBatch", {"Entries": entries}, _REQUEST_SECONDS)
        if answer.get("Failed"):
            raise RequestFailed(Result(Outcome.TRANSIENT, "not_deleted"))

    async def _ask(self, action: str, arguments: dict[str, Any], seconds: float) -> dict[str, Any]:
        headers = {
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Target": f"AmazonSQS.{action}",
        }
        body = orjson.dumps({"QueueUrl": self._queue_url, **arguments})
        request = Request("POST", urljoin(self._queue_url, "/"), headers, body, _MAX_REPLY_BYTES)
        reply = await self._aws.call(request, seconds)
        if not reply.is_success:
            raise RequestFailed(read_failure(reply))
        if not isinstance(answer := reply.json(), dict):
            raise RequestFailed(Result(Outcome.BLOCKED, "wrong_endpoint"))
        return answer
