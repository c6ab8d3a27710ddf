"""The bodies and attachments of a Django message."""

from email.errors import MessageError
from email.generator import BytesGenerator
from email.header import decode_header, make_header
from email.message import Message
from email.utils import collapse_rfc2231_value, quote
from io import BytesIO
from typing import Any

import django
from django.conf import settings
from django.core.mail import EmailMessage
from django.utils.encoding import force_str

from ..calendars import is_calendar, method_of
from ..headers import MEDIA_TYPE
from ..message import Alternative, Attachment

# An Attachment has fields for these, or a worker writes them.
_OWN_HEADERS = (
    "content-type",
    "content-transfer-encoding",
    "content-disposition",
    "content-id",
    "mime-version",
)


def body_text(message: EmailMessage, content: Any) -> str:
    text = force_str(content, message.encoding or settings.DEFAULT_CHARSET)
    try:
        # Python reads bytes that it cannot decode as surrogates. Django sends the bytes.
        return text if text.isascii() else text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        return text


def body_fields(message: EmailMessage) -> dict[str, Any]:
    """The usual forms fill their fields, as far as that keeps the order of all forms."""
    given: list[tuple[Any, str]] = list(getattr(message, "alternatives", ()))
    if message.body:
        given.insert(0, (message.body, f"text/{message.content_subtype}"))
    forms = [_alternative(message, content, content_type) for content, content_type in given]
    fields: dict[str, Any] = {}
    if forms and _is_invitation(forms[-1]):
        fields["calendar"] = forms.pop().text
    for field, media_type in (("text", "text/plain"), ("html", "text/html")):
        if forms and forms[0].text and forms[0].content_type == media_type:
            fields[field] = forms.pop(0).text
    if forms:
        fields["alternatives"] = forms
    return fields or {"text": ""}


def attachment_of(given: Any) -> Attachment:
    if isinstance(given, Message):
        return _from_mime(given)
    filename, content, content_type = given
    content_type = content_type and _checked_type(content_type)
    if isinstance(content, EmailMessage):
        content = content.message()
    if isinstance(content, Message):
        content = _as_bytes(content)
    elif not isinstance(content, bytes | bytearray | memoryview):
        if hasattr(content, "read"):
            raise ValueError("An attachment's content is bytes or text: call read() on the file.")
        content = force_str(content).encode(errors="surrogateescape")
        if content_type and content_type.lower().startswith("text/"):
            content_type = _type_of(_holder(content_type), charset="utf-8")
    return Attachment(
        filename=force_str(filename or ""),
        content=bytes(content),
        content_type=content_type,
        # Before 6.0, Django leaves it to the reader whether to show a part that has no name.
        disposition="attachment" if not filename and django.VERSION[0] >= 6 else None,
    )


def decoded_header(value: Any) -> str:
    """On one line, as its reader sees it: Django sends encoded words as they are."""
    text = "".join(force_str(value).splitlines())
    if "=?" not in text or not text.isascii():
        return text
    try:
        return str(make_header(decode_header(text)))
    except (MessageError, LookupError, UnicodeError):
        return text


def _alternative(message: EmailMessage, content: Any, content_type: str) -> Alternative:
    given = _checked_type(content_type)
    content_type = _type_of(_holder(given), charset="") if ";" in given else given.strip().lower()
    if not content_type.startswith("text/"):
        raise ValueError(
            f"An alternative must be text, and this one is {content_type}. Attach it as a file."
        )
    return Alternative(content_type=content_type, text=body_text(message, content))


def _is_invitation(form: Alternative) -> bool:
    is_typed_so = form.content_type.partition(";")[0] == "text/calendar"
    return is_typed_so and is_calendar(form.text) and method_of(form.text) is not None


def _from_mime(part: Message) -> Attachment:
    if part.get_content_maintype() == "multipart":
        raise ValueError(
            f"sendonce cannot carry a {part.get_content_type()} attachment. Attach its parts."
        )
    filename = decoded_header(part.get_filename(""))
    content_id = decoded_header(part.get("Content-ID", "")).strip().strip("<>")
    disposition: Any = part.get_content_disposition()
    if disposition not in (None, "inline"):
        # The default, unless the part has no name or HTML could show it.
        disposition = "attachment" if content_id or not filename else None
    is_named_twice = decoded_header(collapse_rfc2231_value(part.get_param("name", ""))) == filename
    headers = {
        name: "".join(str(value).splitlines())
        for name, value in part.items()
        if name.lower() not in _OWN_HEADERS
    }
    return Attachment(
        filename=filename,
        content=_content_of(part),
        content_type=_checked_type(_type_of(part, **({"name": ""} if is_named_twice else {}))),
        content_id=content_id or None,
        disposition=disposition,
        headers=headers or None,
    )


def _content_of(part: Message) -> bytes:
    if part.is_multipart():
        # A `message/` part, which holds a mail or the blocks of a report.
        inner: Any = part.get_payload()
        return b"".join(map(_as_bytes, inner))
    content: Any = part.get_payload(decode=True)
    return content or b""


def _as_bytes(mail: Message) -> bytes:
    written = BytesIO()
    BytesGenerator(written, mangle_from_=False).flatten(mail)
    return written.getvalue()


def _checked_type(content_type: Any) -> str:
    text = force_str(content_type)
    if not MEDIA_TYPE.fullmatch(text.partition(";")[0].strip().lower()):
        raise ValueError("A content type must look like application/pdf.")
    return text


def _holder(content_type: str) -> Message:
    holder = Message()
    holder["Content-Type"] = content_type
    return holder


def _type_of(part: Message, **replaced: str) -> str:
    """Its type with the parameters. One that is replaced by nothing is left out."""
    given = {name: collapse_rfc2231_value(value) for name, value in part.get_params([])[1:]}
    written = [part.get_content_type()]
    for name, value in (replaced | given | replaced).items():
        if value:
            is_word = value.isascii() and value.replace("-", "").replace("_", "").isalnum()
            written.append(f"{name}={value}" if is_word else f'{name}="{quote(value)}"')
    return "; ".join(written)
