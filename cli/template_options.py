"""The options that say what a template is rendered with."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..operations.templates.data import parse_data
from ..operations.text_files import read_text
from ..outbox.model import MAX_EMAIL_BYTES

Data = Annotated[
    str | None,
    typer.Option(metavar="JSON|FILE", help="The template's data: a JSON object, or its file."),
]
AsTenant = Annotated[str | None, typer.Option(help="As this tenant's mail gets them.")]
Locale = Annotated[
    str | None, typer.Option(metavar="TAG", help="The language and formats, such as de-AT.")
]
TimeZone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="For a template's times, such as Europe/Vienna.")
]


def read_data(given: str) -> dict[str, Any]:
    is_json = given.lstrip().startswith(("{", "["))
    return parse_data(given if is_json else read_text(Path(given), MAX_EMAIL_BYTES), "--data")
