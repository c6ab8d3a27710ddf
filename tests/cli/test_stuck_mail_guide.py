"""The commands in docs/how-to/stuck-mail.md print what the page shows."""

import re
import shlex
from pathlib import Path

from sendonce.sandbox.stack.processes import wait_until

PAGE = (Path(__file__).parents[2] / "docs" / "how-to" / "stuck-mail.md").read_text()
EXAMPLES = re.findall(r"^\$ sendonce (.*)\n((?:(?!\$ |```).*\n)*)", PAGE, re.MULTILINE)
# IDs, moments and durations differ from run to run.
VARYING = r"[0-9a-f]{8}-[0-9a-f…-]+|\d{4}-\d\d-\d\d [\d:.]+|[\d.]+ m?s\b"


def steady_lines(text):
    return [" ".join(re.sub(VARYING, "_", line).split()) for line in text.splitlines()]


def test_the_examples_explain_a_paused_tenant(cli, installation, records):
    cli.run("pause", "--tenant", "acme")
    records.enqueue("ORDER-42:receipt", {"to": ["kim@mail.example"]}, tenant="acme")
    installation.start_worker()
    wait_until(lambda: cli.report("status")["backlog"]["waiting_for_budget"], "the mail to wait")

    assert [command.split()[0] for command, _ in EXAMPLES] == ["find", "show", "status"]
    for command, shown in EXAMPLES:
        printed = steady_lines(cli.run(*shlex.split(command)))
        assert shown.strip()
        assert [line for line in steady_lines(shown.strip()) if line not in [*printed, "…"]] == []
