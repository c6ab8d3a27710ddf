"""A Django message as the fields of an Email. What those cannot carry is refused, never dropped."""

import re
from datetime import datetime
from email.utils import format_datetime
from typing import Any

from django.core.mail import EmailMessage, EmailMultiAlternatives
from django.utils.encoding import force_str

from .addresses import ADDRESS_HEADERS, address_fields
from .options import HEADER_PREFIX
from .parts import attachment_of, body_fields, decoded_header

# The methods in which Django builds the MIME. Their names differ between its versions.
_BUILDERS = {
    name for name in dir(EmailMultiAlternatives) if re.match("message$|_create_|_add_|_set_", name)
}
_USUAL_SUBTYPES = {"mixed_subtype": ("mixed", "related"), "alternative_subtype": ("alternative",)}
_FITS_NO_LINE = re.compile(r"(?<!\S)\S{900}|(?<!\s)\s{900}")


def email_fields(message: EmailMessage, *, templated: bool) -> dict[str, Any]:
    """`to`, `cc` and `bcc` are lists of who gets it, and any of them may be empty."""
    _refuse_own_mime(message)
    headers = {name: header_text(value) for name, value in message.extra_headers.items()}
    fields = address_fields(message, {name.lower(): value for name, value in headers.items()})
    fields["headers"] = {name: value for name, value in headers.items() if _is_custom(name)} or None
    fields["attachments"] = [attachment_of(given) for given in message.attachments]
    if fields["attachments"]:
        fields["keep_content_types"] = True
    _refuse_overlong_headers(fields)

    bodies = body_fields(message)
    if templated:
        if message.subject or any(value for name, value in bodies.items() if name != "calendar"):
            raise ValueError(
                "With template_id, the subject and bodies are the template's. Give none."
            )
        return fields | {"calendar": bodies.get("calendar")}
    if "sender" not in fields:
        raise ValueError("A message needs from_email, unless it has a template.")
    subject = force_str(message.subject or "")
    return fields | bodies | {"subject": decoded_header(subject) if "=?" in subject else subject}


def header_text(value: Any) -> str:
    return format_datetime(value) if isinstance(value, datetime) else force_str(value)


def _is_custom(header: str) -> bool:
    return header.lower() not in ADDRESS_HEADERS and not header.lower().startswith(HEADER_PREFIX)


def _refuse_own_mime(message: EmailMessage) -> None:
    kinds = (kind for kind in type(message).__mro__ if kind.__module__ != EmailMessage.__module__)
    own = [name for owner in (message, *kinds) for name in sorted(_BUILDERS & vars(owner).keys())]
    if own:
        raise ValueError(
            f"{type(message).__name__} builds its own MIME in {own[0]}(), which sendonce cannot "
            "carry. Use the body, alternatives, attachments and headers."
        )
    for name, usual in _USUAL_SUBTYPES.items():
        if getattr(message, name, usual[0]) not in usual:
            raise ValueError(f"sendonce can only send the {name} {' or '.join(usual)}.")


def _refuse_overlong_headers(fields: dict[str, Any]) -> None:
    """No line of a mail may be longer than 998 characters. Encoded words can be split."""
    lines = list((fields["headers"] or {}).items())
    for file in fields["attachments"]:
        lines += (file.headers or {}).items()
        lines += [("Content-Type", file.content_type or ""), ("Content-ID", file.content_id or "")]
    for name, value in lines:
        if value.isascii() and _FITS_NO_LINE.search(value):
            raise ValueError(f"The {name} header needs a space at least every 900 characters.")
