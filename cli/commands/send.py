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
from ...store.errors import OperatorError
from ..options import parse_future_time
from ..output import AsJson, print_json, say
from ..settings import open_database

Addresses = Annotated[list[str] | None, typer.Option(help="An address. Repeat it for more.")]
When = Annotated[
    datetime | None,
    typer.Option(parser=parse_future_time, metavar="TIME", help="2030-01-31T09:00Z, or 15m."),
]


def send(
    sender: Annotated[str, typer.Option("--from", help="Such as 'Shop <orders@shop.example>'.")],
    to: Annotated[list[str], typer.Option(help="An address. Repeat it for more.")],
    subject: Annotated[str, typer.Option()],
    text: Annotated[str | None, typer.Option(help="The plain body.")] = None,
    html: Annotated[str | None, typer.Option(help="The HTML body.")] = None,
    cc: Addresses = None,
    bcc: Addresses = None,
    reply_to: Addresses = None,
    attach: Annotated[
        list[Path] | None, typer.Option(exists=True, dir_okay=False, help="A file to attach.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="Its identity. Default: a random one.")] = None,
    tenant: Annotated[str, typer.Option()] = "default",
    policy: Annotated[str, typer.Option()] = "default",
    send_at: When = None,
    expires_at: When = None,
    as_json: AsJson = False,
) -> None:
    """A worker sends it. The same --key never sends a second mail."""
    try:
        files = [Attachment(filename=path.name, content=path.read_bytes()) for path in attach or ()]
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
