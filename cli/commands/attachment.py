"""`sendonce attachment`."""

from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from ...operations.attachment_store import put_attachment
from ...operations.typed import complaint
from ...outbox.attachments import MAX_STORED_BYTES
from ...outbox.names import Tenant
from ...store.errors import OperatorError
from ..output import say
from ..settings import load_settings

app = typer.Typer()


@app.command()
def put(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="At most 25 MB.")],
    tenant: Annotated[str, typer.Option(help="Only its mail can attach the file.")] = "default",
) -> None:
    """Store a file, and print the digest by which mail attaches it."""
    store = load_settings().attachment_store()
    if store is None:
        raise OperatorError("No attachment store is set. Add `url` under [attachments].")
    try:
        tenant = TypeAdapter(Tenant).validate_python(tenant)
    except ValidationError as error:
        raise OperatorError(f"--tenant {complaint(error.errors()[0])}.") from None
    say(put_attachment(store, read_file(file), tenant))


def read_file(path: Path, room: int = MAX_STORED_BYTES) -> bytes:
    # No more than it takes to refuse it, however large the file is.
    with path.open("rb") as file:
        content = file.read(room + 1)
    if len(content) > room:
        raise OperatorError(f"{path} is too large: a mail's attachments have at most 25 MB in all.")
    return content
