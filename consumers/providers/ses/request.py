"""The body of a SendEmail request."""

from typing import Any

import orjson

from ...mail.message import Message
from ...mail.mime import mime_bytes
from ..http.json_values import base64_string
from ..http.mail_limits import require_plain_addresses, require_size
from ..tags import plain_tags

MAX_MAIL_BYTES = 40 * 1024 * 1024


def request_body(message: Message, configuration_set: str | None) -> bytes:
    """SES takes the sender from the mail's own header, which has the name too."""
    fields = {"ToAddresses": message.to, "CcAddresses": message.cc, "BccAddresses": message.bcc}
    body: dict[str, Any] = {
        "Destination": {
            field: [mailbox.address for mailbox in mailboxes]
            for field, mailboxes in fields.items()
            if mailboxes
        },
        "Content": {"Raw": {"Data": base64_string(raw_mail(message))}},
        "EmailTags": [{"Name": name, "Value": text} for name, text in plain_tags(message).items()],
    }
    if configuration_set:
        body["ConfigurationSetName"] = configuration_set
    return orjson.dumps(body)


def raw_mail(message: Message) -> bytes:
    """Raises Unsendable for mail that SES would refuse."""
    require_plain_addresses(message, "SES")
    mail = mime_bytes(message)
    require_size(len(mail), MAX_MAIL_BYTES, "SES")
    return mail
