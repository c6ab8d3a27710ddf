import json
import os
from dataclasses import dataclass

import pytest

from sendonce.cli.main import main
from sendonce.cli.output import console


@dataclass
class Outcome:
    exit_code: int
    text: str


class CommandLine:
    """Runs `sendonce` in this process, through `main`, which turns errors into messages."""

    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def attempt(self, *arguments):
        self._monkeypatch.setattr("sys.argv", ["sendonce", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        text, code = "".join(self._capsys.readouterr()), ended.value.code
        return Outcome(1, text + code) if isinstance(code, str) else Outcome(code, text)

    def run(self, *arguments):
        outcome = self.attempt(*arguments)
        assert outcome.exit_code == 0, outcome.text
        return outcome.text

    def refusal(self, *arguments):
        """The message on one line, without the frame that Rich draws around a usage error."""
        outcome = self.attempt(*arguments)
        assert outcome.exit_code != 0, outcome.text
        return " ".join(outcome.text.replace("│", " ").split())

    def report(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))


@pytest.fixture
def bare_cli(monkeypatch, capsys, tmp_path):
    """In an empty folder, with no settings."""
    for name in list(os.environ):
        if name.upper().startswith("SENDONCE_"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(console, "width", 10_000)
    return CommandLine(monkeypatch, capsys)


@pytest.fixture
def cli(bare_cli, installation):
    """In the folder of the installation's sendonce.toml."""
    return bare_cli
