"""`sendonce show`."""

import shlex
from dataclasses import asdict
from datetime import UTC
from typing import Annotated, Any

import typer

from ...operations.support.notifications import Story, look_up_one, read_story, recipient_number
from ...operations.support.timeline import Step, steps_of
from ...operations.typed import linked_mail
from ...store.errors import OperatorError
from ..output import AsJson, print_fields, print_json, print_table, say
from ..settings import open_database

_STYLES = {"failed": "bold red", "warning": "bold yellow", "ok": "bold green", "unused": "bold"}
_OF_A_DELIVERY = ("recipient", "address", "status", "reason", "may_have_it", "resent_as")


def show(
    notification: Annotated[str, typer.Argument(help="A notification's ID, key or console link.")],
    tenant: Annotated[str | None, typer.Option(help="The key's tenant.")] = None,
    to: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The recipient to lead with.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """It shows no subject or body, and masks the recipients. The key is shown whole."""
    with open_database() as connection:
        mail_id = look_up_one(connection, notification, tenant)
        asked = recipient_number(connection, mail_id, to) if to else linked_mail(notification)[1]
        story = read_story(connection, mail_id, asked)
    if story is None:
        raise OperatorError("That notification has just been removed by retention.")
    if as_json:
        print_json(_as_document(story))
        return
    _print_answer(story)
    _print_details(story)
    _print_recipients(story)
    say()
    print_table(["Time (UTC)", "Event", "Detail"], map(_row, steps_of(story.mail["timeline"])))


def _as_document(story: Story) -> dict[str, Any]:
    reported = [one for one in story.answers if one.status]
    lead = story.lead
    return story.mail | {
        "deliveries": [{name: getattr(one, name) for name in _OF_A_DELIVERY} for one in reported],
        "answer": {"recipient": lead.recipient, "address": lead.address, **asdict(story.answer)},
    }


def _print_answer(story: Story) -> None:
    answer, lead, mail = story.answer, story.lead, story.mail
    say(f"{answer.headline}, for {lead.name}", _STYLES[answer.level])
    say(answer.explanation)
    if story.words_for_lead:
        say(f"Last refusal  {story.words_for_lead}")
    if answer.next_step:
        say(f"What to do: {answer.next_step}")
    if lead.suppression:
        tenant = shlex.quote(mail["tenant"])
        say(f"  sendonce suppression remove ADDRESS --tenant {tenant} --note WHY")
    if answer.can_be_sent_again:
        say(f"  sendonce resend {mail['id']} --note WHY")
    if lead.resent_as:
        say(f"  sendonce show {lead.resent_as}")
    if story.why_no_content:
        say(story.why_no_content)
    say()


def _print_details(story: Story) -> None:
    mail = story.mail
    note = None if story.words_for_lead else mail["note"]
    made = sum(row["event"] == "attempt.started" for row in mail["timeline"])
    print_fields(
        {
            "ID": mail["id"],
            "Tenant": mail["tenant"],
            "Key": mail["key"],
            "To": ", ".join(mail["to"]),
            "Cc": ", ".join(mail["cc"]),
            "Bcc": ", ".join(mail["bcc"]),
            "State": mail["state"],
            "Reason": mail["reason"],
            "In doubt": "yes: it may have been sent" if mail["in_doubt"] else None,
            "Provider's last words" if mail["in_doubt"] else "Last refusal": note,
            "Attempts": f"{mail['attempts']}" + (" that count" if made > mail["attempts"] else ""),
            "Policy": f"{mail['policy']}, version {mail['policy_version']}",
            "Template": mail["template"]
            and f"{mail['template']}, version {mail['template_version']}"
            + (" of the tenant's own" if mail["template_is_own"] else ""),
            "Group": mail["group_name"],
            "Correlation ID": mail["correlation_id"],
            "Due": mail["due_at"] if mail["state"] == "queued" else None,
            "Proof sought until": mail["due_at"] if mail["reason"] == "awaiting_proof" else None,
            "Expires": mail["expires_at"],
            "Provider": mail["provider"],
            "Provider's ID": mail["provider_message_id"],
            "Delivery": mail["delivery"],
        }
    )


def _print_recipients(story: Story) -> None:
    if story.others:
        say()
        print_table(
            ["Recipient", "Address", "Result", "Sent again as"],
            (
                (one.recipient, one.address, answer.headline, one.resent_as)
                for one, answer in story.answers.items()
            ),
        )


def _row(step: Step) -> tuple[str, str, str]:
    detail = " ".join(f"{name}={value}" for name, value in step.particulars.items())
    moment = f"{step.at.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}"[:-3]
    return moment, step.event, f"{step.sentence}. {detail}"
