"""What the `sendonce` fixture gives a test."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

from ..consumers.mail.message import Message
from ..operations.configuration.policies import set_policy
from ..operations.decision import Decision
from ..outbox import AttachmentStore
from ..outbox.access import AccessCheck
from .database import QUERIES, KitDatabase
from .events import SignedEvent, take_events
from .outbox import Outbox
from .reading import read_mail, read_mail_async

_DECISION = Decision("test kit")

Outcome = Literal["accepted", "transient", "permanent", "unknown"]


class Kit(Outbox):
    def __init__(
        self, database: KitDatabase, connection: Any, attachments: AttachmentStore
    ) -> None:
        reader = database.connection if connection is None else connection
        super().__init__(lambda: read_mail(reader), database.find_replace_id)
        self._database = database
        self.attachments = attachments
        self.inbox: list[Message] = []

    def inside(self, connection: Any) -> Outbox:
        """The assertions, on what this connection sees in its open transaction."""
        return Outbox(lambda: read_mail(connection), self._find_replace_id)

    async def inside_async(self, connection: Any) -> Outbox:
        """The assertions, on what this async connection sees at this moment."""
        mail = await read_mail_async(connection)
        return Outbox(lambda: mail, self._find_replace_id)

    def push_template(
        self,
        name: str,
        *,
        subject: str,
        text: str | None = None,
        html: str | None = None,
        tenant: str | None = None,
    ) -> None:
        """Raises for a source that `sendonce template push` would refuse."""
        # Slow to import, and many tests have no template.
        from ..operations.templates.versions import push_templates

        sources = {"subject": subject, "text": text, "html": html}
        push_templates(self._database.connection, {name: sources}, _DECISION, tenant)

    def push_folder(self, *paths: str | PathLike[str], tenant: str | None = None) -> None:
        """As `sendonce template push`: templates, layouts and brand.json, checked by samples."""
        from ..operations.templates.files import read_upload
        from ..operations.templates.versions import push_upload

        upload = read_upload([Path(path) for path in paths])
        push_upload(self._database.connection, upload, _DECISION, tenant)

    def add_policy(
        self,
        name: str,
        *,
        based_on: str | None = None,
        priority: Literal["high", "normal", "low"] | None = None,
        max_attempts: int | None = None,
        backoff: timedelta | None = None,
        max_backoff: timedelta | None = None,
        max_age: timedelta | None = None,
        recipient_limit: int | None = None,
        per: timedelta | None = None,
    ) -> None:
        """As `sendonce policy set`, whose `--from` is `based_on`."""
        if recipient_limit is not None and per is None:
            raise TypeError("Give the recipient limit a window, as in per=timedelta(hours=1).")
        durations = {
            "backoff": backoff,
            "max_backoff": max_backoff,
            "max_age": max_age,
            "recipient_window": per,
        }
        # Postgres would read a number as seconds, whatever the test meant by it.
        if not all(isinstance(length, timedelta | None) for length in durations.values()):
            raise TypeError("Give each length of time as a timedelta.")
        given = durations | {
            "priority": priority and priority.strip().lower(),
            "max_attempts": max_attempts,
            "recipient_limit": recipient_limit,
        }
        settings = {column: value for column, value in given.items() if value is not None}
        set_policy(self._database.connection, name, settings, _DECISION, based_on)

    def now(self) -> datetime:
        """The time on sendonce's clock."""
        [row] = self._database.connection.execute(QUERIES["now"])
        return row["now"].astimezone(UTC)

    def advance_clock(self, step: timedelta) -> None:
        """Move sendonce's clock, for scheduled mail, deadlines, retries and recipient limits."""
        self._database.connection.execute(QUERIES["advance_clock"], {"step": step})

    def deliver(
        self,
        *,
        access: Callable[[AccessCheck], bool] | None = None,
        outcome: Outcome = "accepted",
        allow_dead_letters: bool = False,
    ) -> list[Message]:
        """Send the committed mail that is due. Return it, oldest first, and add it to `inbox`."""
        __tracebackhide__ = True
        answers = self._ask(access)
        # In a thread, because this one may be running an event loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self._send, answers, outcome, allow_dead_letters).result()

    async def deliver_async(
        self,
        *,
        access: Callable[[AccessCheck], bool | Awaitable[bool]] | None = None,
        outcome: Outcome = "accepted",
        allow_dead_letters: bool = False,
    ) -> list[Message]:
        __tracebackhide__ = True
        answers = {
            mail_id: await answer if inspect.isawaitable(answer) else answer
            for mail_id, answer in self._ask(access).items()
        }
        return await asyncio.to_thread(self._send, answers, outcome, allow_dead_letters)

    def bounce(self, address: str, **criteria: Any) -> Message:
        """Report a hard bounce, which suppresses the address."""
        __tracebackhide__ = True
        return self.report("bounced", address, **criteria)

    def complain(self, address: str, **criteria: Any) -> Message:
        """Report that the recipient marked the mail as spam."""
        __tracebackhide__ = True
        return self.report("complained", address, **criteria)

    def report(self, status: str, address: str, **criteria: Any) -> Message:
        """Report a status for the newest mail in `inbox` that went there and matches."""
        __tracebackhide__ = True
        from .reports import newest_to, store_report

        connection = self._database.connection
        matching = {str(mail.id) for mail in self.inside(connection).enqueued(**criteria)}
        message = newest_to(address, self.inbox, matching)
        store_report(connection, message, address, status, self.now())
        return message

    def events(self, secret: str) -> list[SignedEvent]:
        """The status events since the last call, oldest first, signed with this secret."""
        __tracebackhide__ = True
        read_mail(self._database.connection)  # Raises while a transaction hides mail.
        return take_events(self._database.connection, secret)

    def _ask(self, access: Callable[[AccessCheck], Any] | None) -> dict[UUID, Any]:
        """In the test's own thread, where the application's connections live."""
        __tracebackhide__ = True
        answers = {}
        for mail in read_mail(self._database.connection):
            if mail.is_due and not mail.cancelled and mail.access is not None:
                if access is None:
                    raise TypeError(f"{mail.key!r} needs an access check: pass access=FUNCTION.")
                answers[mail.id] = access(AccessCheck(mail.id, mail.tenant, mail.access))
        return answers

    def _send(
        self, answers: dict[UUID, Any], outcome: str, allow_dead_letters: bool
    ) -> list[Message]:
        __tracebackhide__ = True
        # Slow to import, and many tests only assert what was enqueued.
        from .inline import deliver_due

        if not all(isinstance(answer, bool) for answer in answers.values()):
            raise TypeError("access must return True or False. If it is async, use deliver_async.")
        own = self.inside(self._database.connection)
        earlier = {mail.id for mail in own.enqueued(state="quarantined")}
        captured = asyncio.run(deliver_due(self._database.url, self.attachments, answers, outcome))

        everything = own.enqueued()
        places = {str(mail.id): place for place, mail in enumerate(everything)}
        captured.sort(key=lambda message: places[message.id])
        self.inbox += captured
        dead_letters = "".join(
            f"\n  {mail.key!r}: {mail.reason}. {mail.note or ''}"
            for mail in everything
            if mail.state == "quarantined" and mail.id not in earlier
        )
        if dead_letters and not allow_dead_letters:
            raise AssertionError(
                f"Some mail became a dead letter:{dead_letters}\n"
                "If the test expects that, pass allow_dead_letters=True."
            )
        return captured
