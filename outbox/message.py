"""An email, checked for shape only: whether an address works is for the worker to say."""

import base64
import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    StrictBytes,
    StrictStr,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from .headers import Headers
from .model import MEGABYTE, UNSTORABLE, Model, Text, stored_size

MAX_ATTACHMENT_BYTES = 5 * MEGABYTE
MAX_EMAIL_BYTES = 10 * MEGABYTE

_BASE64_ON_ONE_LINE = re.compile("[A-Za-z0-9+/]*={0,2}")
_DIGIT, _PAD = r"[A-Za-z0-9+/][\r\n]*", r"=[\r\n]*"
_BASE64_SCHEMA = {
    "type": "string",
    "contentEncoding": "base64",
    "pattern": rf"^[\r\n]*(({_DIGIT}){{4}})*(({_DIGIT}){{2}}({_DIGIT}|{_PAD}){_PAD})?$",
}


def _storable_mailbox(mailbox: Any) -> Any:
    # No address may hold the control character SUB. Dropping what cannot be stored, or writing
    # U+FFFD for it, could make somebody else's address.
    return UNSTORABLE.sub("\x1a", mailbox) if isinstance(mailbox, str) else mailbox


def _mailbox_list(given: Any) -> list[str]:
    mailboxes = [given] if isinstance(given, str) else given
    if not isinstance(mailboxes, list | tuple) or not all(isinstance(m, str) for m in mailboxes):
        raise ValueError("must be a string or a list of strings")
    return [_storable_mailbox(mailbox) for mailbox in mailboxes]


def _from_json_form(attachment: Any) -> Any:
    """Only in a dict is a string base64, so that `Attachment(content="text")` stays an error."""
    if not isinstance(attachment, dict) or not isinstance(attachment.get("content"), str):
        return attachment
    content = attachment["content"].replace("\r", "").replace("\n", "")
    if len(content) % 4 or not _BASE64_ON_ONE_LINE.fullmatch(content):
        raise ValueError("content must be base64")
    return attachment | {"content": base64.b64decode(content)}


Mailbox = Annotated[StrictStr, BeforeValidator(_storable_mailbox)]
Mailboxes = Annotated[
    str | Sequence[str],
    PlainValidator(_mailbox_list, json_schema_input_type=str | list[str]),
    PlainSerializer(list, return_type=list[str]),
]


class Attachment(Model):
    """A small file kept with the mail. With a `content_id`, HTML can show it by `cid:`."""

    filename: Text
    content: Annotated[
        StrictBytes,
        PlainSerializer(lambda content: base64.b64encode(content).decode(), when_used="json"),
        WithJsonSchema(_BASE64_SCHEMA),
    ]
    content_type: Text | None = None
    content_id: Text | None = None


class Email(Model):
    """One email: at most 10 MB as JSON, with at most 5 MB of attachments."""

    model_config = ConfigDict(
        serialize_by_alias=True,
        json_schema_extra={
            "anyOf": [
                {"required": [body], "properties": {body: {"type": "string"}}}
                for body in ("text", "html")
            ]
        },
    )

    sender: Mailbox = Field(validation_alias="from", serialization_alias="from")
    to: Mailboxes = Field(json_schema_extra={"not": {"const": []}})
    cc: Mailboxes | None = None
    bcc: Mailboxes | None = None
    reply_to: Mailboxes | None = None
    subject: Text
    text: Text | None = None
    html: Text | None = None
    headers: Headers | None = None
    attachments: list[Annotated[Attachment, BeforeValidator(_from_json_form)]] | None = None

    @classmethod
    def from_document(cls, document: Any) -> Self:
        """Read the JSON form, already parsed, exactly as the schema and SQL do."""
        return cls.model_validate(document, by_name=False)

    def to_document(self) -> dict[str, Any]:
        """The JSON form, ready for `json.dumps`."""
        return self.model_dump(mode="json", exclude_none=True)

    @field_validator("to")
    @classmethod
    def _has_a_recipient(cls, mailboxes: Sequence[str]) -> Sequence[str]:
        if not mailboxes:
            raise ValueError("needs at least one address")
        return mailboxes

    @model_validator(mode="after")
    def _has_a_body_and_fits(self) -> Self:
        if self.text is None and self.html is None:
            raise ValueError("an email needs text or html")
        if sum(len(file.content) for file in self.attachments or ()) > MAX_ATTACHMENT_BYTES:
            raise ValueError("attachments must be at most 5 MB in all")
        if stored_size(self.to_document()) > MAX_EMAIL_BYTES:
            raise ValueError("an email must be at most 10 MB as JSON")
        return self
