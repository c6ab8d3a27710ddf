"""Postmark's API."""

from typing import Any

from ..fates import Step
from ..ledger import Accepted
from ..mail import Mail
from ..mime import Headers, decoded
from ..options import POSTMARK_STREAM, Options
from ..replies import Reply, as_json, require, success
from ..service import Call, Check, Event, Lookup, Post, Purpose, Service, basic_login
from . import lookups, replies, validation
from .events import EASTERN, make_event

WEBHOOK_USER = "sendonce"
_METADATA_HEADER = "x-pm-metadata-"


class Postmark(Service):
    name = "Postmark"
    send_paths = ("/email", "/email/batch")
    batch_path = "/email/batch"
    max_request_bytes = validation.MAX_MAIL_BYTES
    max_batch_bytes = 50 * 1024 * 1024
    too_large = replies.error(413, "Payload too large.", 413)
    not_found = Reply(404, b"", "text/plain")
    wrong_method = Reply(405, b"", "text/plain")
    no_id = success({"ErrorCode": 0, "Message": "OK"})
    refusals = replies.REFUSALS

    def refuse_caller(self, call: Call, purpose: Purpose) -> Reply | None:
        is_known = call.request.headers.get("X-Postmark-Server-Token") in call.options.api_keys
        # Postmark's tokens have no scopes, so `send_only` leaves the checks alone.
        is_barred = call.options.send_only and purpose == "lookup"
        return None if is_known and not is_barred else replies.BAD_TOKEN

    def checks(self) -> dict[str, Check]:
        return {"/server": lookups.server, "/message-streams/{id}": lookups.message_stream}

    def lookups(self) -> dict[tuple[str, str], Lookup]:
        return {("GET", "/messages/outbound"): lookups.outbound}

    async def read(self, call: Call, mail: Mail) -> None:
        require(call.request.content_type == "application/json", replies.NOT_JSON)
        validation.read_mail(mail, call.options)

    def content(self, body: bytes) -> dict[str, Any]:
        return validation.content(body)

    def read_smtp_headers(self, headers: Headers, mail: Mail, options: Options) -> None:
        mail.route = headers.text("X-PM-Message-Stream") or POSTMARK_STREAM
        mail.tags = {
            name[len(_METADATA_HEADER) :]: decoded(value).strip()
            for name, value in headers.items
            if name.lower().startswith(_METADATA_HEADER)
        }

    def accepted(self, row: Accepted) -> Reply:
        return success(
            {
                "To": ", ".join(row.to),
                "SubmittedAt": row.arrival.astimezone(EASTERN),
                "MessageID": row.id,
                "ErrorCode": 0,
                "Message": "OK",
            }
        )

    def read_batch(self, call: Call) -> list[Mail]:
        require(call.request.content_type == "application/json", replies.NOT_JSON)
        return validation.read_batch(call.body, call.options)

    def batch_reply(self, call: Call, outcomes: list[Accepted | Reply]) -> Reply:
        results = [(one if isinstance(one, Reply) else self.accepted(one)).body for one in outcomes]
        if call.options.reverse_batch_results:
            results.reverse()
        return Reply(200, b"[%s]" % b",".join(results))

    def stopped_batch_reply(
        self, call: Call, outcomes: list[Accepted | Reply], left: int, cause: Reply
    ) -> Reply:
        # Postmark answers for each member unless it has failed itself.
        return cause if cause.status >= 500 else self.batch_reply(call, outcomes + [cause] * left)

    def event(self, row: Accepted, recipient: str, step: Step) -> Event | None:
        return make_event(row, recipient, step)

    def post(self, events: list[Event], options: Options) -> Post:
        login = basic_login(WEBHOOK_USER, options.webhook_secret)
        return Post(as_json(events[0].document), {"Authorization": login})
