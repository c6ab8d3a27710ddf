"""`sendonce send`."""

import uuid
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from ...consumers.compose import compose
from ...consumers.message import Unsendable
from ...outbox import Attachment, Email, Notification, enqueue_many
from ...outbox.message import MAX_EMAIL_BYTES
from ...store.errors import OperatorError
from ..options import parse_future_time
from ..output import AsJson, print_json, say
from ..settings import open_database

_ADDRESS = typer.Option(metavar="ADDRESS", help="One address. Repeat the option for more.")
Addresses = Annotated[list[str] | None, _ADDRESS]
When = Annotated[
    datetime | None,
    typer.Option(
        parser=parse_future_time, metavar="TIME", help="2030-01-31T09:00Z, or 15m from now."
    ),
]


def send(
    sender: Annotated[
        str, typer.Option("--from", metavar="ADDRESS", help="Such as 'Shop <orders@shop.example>'.")
    ],
    to: Annotated[list[str], _ADDRESS],
    subject: Annotated[str, typer.Option(help="The subject line.")],
    text: Annotated[str | None, typer.Option(help="The plain body.")] = None,
    html: Annotated[str | None, typer.Option(help="The HTML body.")] = None,
    cc: Addresses = None,
    bcc: Addresses = None,
    reply_to: Addresses = None,
    attach: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, metavar="FILE", help="A file to attach."),
    ] = None,
    key: Annotated[str | None, typer.Option(help="Its identity. Default: a random one.")] = None,
    tenant: Annotated[str, typer.Option(help="Whose budget and keys it uses.")] = "default",
    policy: Annotated[str, typer.Option(help="Such as urgent, default or bulk.")] = "default",
    send_at: When = None,
    expires_at: When = None,
    as_json: AsJson = False,
) -> None:
    """A worker sends it. The same --key never sends a second mail."""
    try:
        files = [_read_attachment(path) for path in attach or ()]
        email = Email(
            sender=sender,
            to=to,
            cc=cc,
            bcc=bcc,
            reply_to=reply_to,
            subject=subject,
            text=text,
            html=html,
            attachments=files or None,
        )
        notification = Notification(
            key=str(uuid.uuid4()) if key is None else key,
            email=email,
            tenant=tenant,
            policy=policy,
            send_at=send_at,
            expires_at=expires_at,
        )
        # There is no business transaction to protect, so a bad address is refused here and now.
        compose("", email.to_document())
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        raise OperatorError(": ".join([*map(str, problem["loc"]), message])) from None
    except Unsendable as problem:
        raise OperatorError(problem.note) from None

    with open_database() as connection, connection.transaction():
        [receipt] = enqueue_many(connection, [notification])
    if as_json:
        print_json(receipt)
    elif receipt.created:
        say(f"Enqueued {receipt.id}")
    else:
        other = ", with other content, which stands" if receipt.conflict else ""
        say(f"Already enqueued as {receipt.id}{other}")


def _read_attachment(path: Path) -> Attachment:
    # No more than it takes for `Email` to refuse it, however large the file is.
    with path.open("rb") as file:
        return Attachment(filename=path.name, content=file.read(MAX_EMAIL_BYTES + 1))
