"""`sendonce dlq`."""

from typing import Annotated, Any

import typer

from ...consumers.mail.masking import mask_key
from ...operations.dead_letters import Selection, count_by_reason, list_dead_letters
from ...store.errors import OperatorError
from ...store.schema import open_installation
from ..options import Limit, OnlyPolicy, OnlyReason, OnlyTenant, PastTime
from ..output import AsJson, print_table, report, say
from ..settings import load_settings, open_database
from .dlq_decisions import decision_command, end_search
from .show import show

app = typer.Typer()


@app.command("list")
def list_letters(
    tenant: OnlyTenant = None,
    reason: OnlyReason = None,
    policy: OnlyPolicy = None,
    since: PastTime = None,
    until: PastTime = None,
    by_reason: Annotated[bool, typer.Option("--by-reason", help="Only count by reason.")] = False,
    topic: Annotated[
        bool, typer.Option("--topic", help="Read the Kafka topic, with each mail's state today.")
    ] = False,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the mail that waits for a decision, the newest first."""
    selection = Selection(None, tenant, reason, policy, since, until)
    if topic and by_reason:
        raise OperatorError("--by-reason counts today's dead letters, so leave out --topic.")
    if topic:
        records = _read_topic(selection, limit)
        report(records, as_json, _print_records, if_empty="No dead letters.")
        return

    with open_database() as connection:
        reasons = count_by_reason(connection, selection)
        letters = [] if by_reason else list_dead_letters(connection, selection, limit)
    report(
        reasons if by_reason else letters,
        as_json,
        lambda _: _print_letters(reasons, letters),
        if_empty="No dead letters.",
    )


app.command("show", help="Show one dead letter and its timeline.")(show)
app.command("replay")(decision_command("replay"))
app.command("discard")(decision_command("discard"))
app.command("mark-sent")(decision_command("mark_sent"))
app.command("end-search")(end_search)


def _print_letters(reasons: list[dict[str, Any]], letters: list[dict[str, Any]]) -> None:
    print_table(
        ["Reason", "Count", "In doubt", "Oldest", "Newest"], (list(row.values()) for row in reasons)
    )
    if letters:
        say()
        print_table(
            ["ID", "Tenant", "Key", "Reason", "In doubt", "Attempts", "Policy", "Quarantined"],
            (list((row | {"key": mask_key(row["key"])}).values()) for row in letters),
        )
        if (total := sum(row["count"] for row in reasons)) > len(letters):
            say(f"The newest {len(letters):,} of {total:,}. Raise --limit for more.")


def _read_topic(selection: Selection, limit: int) -> list[dict[str, Any]]:
    # Here, so that the other commands do not load the Kafka client.
    from ...operations.dead_letter_topic import list_topic

    settings = load_settings()
    if settings.kafka is None:
        raise OperatorError("There is no topic, as the settings have no [kafka] table.")
    with open_installation(settings) as connection:
        return list_topic(connection, settings.kafka, settings.names, selection, limit)


def _print_records(records: list[dict[str, Any]]) -> None:
    print_table(
        ["ID", "Tenant", "Reason", "In doubt", "Written", "Partition:offset", "State now"],
        (
            (
                record["id"] or _source(record),
                record["tenant"],
                record["reason"],
                record["in_doubt"],
                record["timestamp"],
                f"{record['partition']}:{record['offset']}",
                record["state"],
            )
            for record in records
        ),
    )


def _source(record: dict[str, object]) -> str | None:
    """Where an unreadable record stood."""
    place = [record[f"original_{part}"] for part in ("topic", "partition", "offset")]
    return ":".join(map(str, place)) if place[0] else None
