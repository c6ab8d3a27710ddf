"""The form of a request to Mailgun: the envelope, the variables, and the mail as MIME."""

from typing import Any

import httpx

from ...mail.addresses import require_public
from ...mail.message import Message, Unsendable
from ...mail.mime import mime_bytes
from ..http.client import Request
from ..http.mail_limits import require_size
from .variables import VARIABLES_HEADER, user_variables

MAX_MIME_BYTES = 25_000_000


def send_request(url: str, authorization: str, message: Message) -> Request:
    """Raises Unsendable."""
    # The envelope alone has the addresses in bcc.
    fields = [("to", mailbox.address) for mailbox in (*message.to, *message.cc, *message.bcc)]
    fields += [(f"v:{name}", value) for name, value in user_variables(message).items()]
    if message.tags:
        fields.append(("o:suppress-headers", VARIABLES_HEADER))
    parts: list[Any] = [(name, (None, value)) for name, value in fields]
    parts.append(("message", ("message.mime", mime_content(message), "application/octet-stream")))
    return _multipart(url, authorization, parts)


def check_request(url: str, authorization: str) -> Request:
    """A sending key may call nothing else, so this is a send with no recipient and no mail."""
    return _multipart(url, authorization, [("o:testmode", (None, "yes"))])


def mime_content(message: Message) -> bytes:
    require_public(message, "Mailgun")
    if not message.sender.address.isascii():
        # Mailgun takes such recipients, but is known to make this sender undeliverable.
        note = "from: Mailgun needs a sender with only ASCII before the @-sign."
        raise Unsendable("unsupported_address", note, "from")
    content = mime_bytes(message)
    require_size(len(content), MAX_MIME_BYTES, "Mailgun")
    return content


def _multipart(url: str, authorization: str, parts: list[Any]) -> Request:
    form = httpx.Request("POST", url, files=parts)
    headers = {"Authorization": authorization, "Content-Type": form.headers["content-type"]}
    return Request("POST", url, headers, form.read())
