"""What the demo prints. It is plain ASCII, and a pipe gets the same lines without the spinner."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

_WIDTH = 80
_MARGIN = 7


class Screen:
    def __init__(self) -> None:
        self.failed_claims = 0
        self._console = Console(markup=False, emoji=False, highlight=False)

    def say(self, text: str = "", style: str = "") -> None:
        self._console.print(Text("\n".join(self._wrap(text)), style), soft_wrap=True)

    def verbatim(self, text: str) -> None:
        """Never wrapped, so that it can be copied."""
        self._console.print(text, soft_wrap=True)

    def heading(self, text: str) -> None:
        self.say()
        self.say(text, "bold")

    def note(self, text: str) -> None:
        self._beside(Text(), text)

    def claim(self, holds: bool, observation: str) -> None:
        self.failed_claims += not holds
        self._beside(Text("ok ", "green") if holds else Text("FAIL ", "bold red"), observation)

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        with self._console.status(Text(f"Waiting for {what}", "dim"), spinner="line"):
            yield

    def _beside(self, mark: Text, text: str) -> None:
        mark.align("right", _MARGIN)
        body = ("\n" + " " * _MARGIN).join(self._wrap(text, _MARGIN))
        self._console.print(Text.assemble(mark, body), soft_wrap=True)

    def _wrap(self, text: str, margin: int = 0) -> list[str]:
        width = max(20, min(_WIDTH, self._console.width) - margin)
        return textwrap.wrap(text, width, break_on_hyphens=False)
