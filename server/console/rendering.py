"""Turns a template into a response that browsers treat strictly."""

from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode
from zlib import crc32

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse, RedirectResponse

from ...consumers.mail.masking import mask_addresses_in
from ...operations.amounts import counted, spoken
from ...operations.support.reasons import plain
from . import wording

ROOT = "/console"

_STATIC = files(str(__package__)) / "static"
# In the order of the cascade.
_SHEETS = ("frame.css", "parts.css", "widths.css")
STYLESHEET = b"".join((_STATIC / sheet).read_bytes() for sheet in _SHEETS)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def link(path: str = "", /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return ROOT + path + (f"?{given}" if given else "")


def mail_link(mail: Mapping[str, Any]) -> str:
    """A recipient goes by a number within the mail, so that no URL identifies a person."""
    return link(f"/notifications/{mail['id']}", recipient=mail.get("recipient_number"))


def render(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    page = _TEMPLATES.get_template(f"{template}.html").render(values)
    return HTMLResponse(page, status, _HEADERS)


def redirect(url: str) -> RedirectResponse:
    return RedirectResponse(url, 303, _HEADERS)


def _in_utc(moment: datetime, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return moment.astimezone(UTC).strftime(pattern)


_TEMPLATES = Environment(
    loader=PackageLoader(str(__package__)),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    link=link, mail_link=mail_link, wording=wording, style_version=crc32(STYLESHEET)
)
_TEMPLATES.filters.update(
    number="{:,.10g}".format,
    spoken=spoken,
    utc=_in_utc,
    masked=mask_addresses_in,
    plain=plain,
    counted=counted,
)
