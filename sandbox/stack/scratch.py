"""A temporary folder that is removed even when its owner is killed."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Self

# `command -p` finds rm whatever the owner's PATH is.
JANITOR = 'trap "" HUP INT TERM; read -r _; command -p rm -rf -- "$1"'


class ScratchDirectory:
    """A janitor process removes `path` once nobody holds `lifeline` open any more.

    The supervisors of programs that work in the folder hold it too, so the folder outlasts them.
    """

    def __init__(self, label: str, parent: Path | None = None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=f"sendonce-{label}-", dir=parent))
        watched, self.lifeline = os.pipe()
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", JANITOR, "sendonce-janitor", self.path],
            stdin=watched,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(watched)

    def remove(self) -> None:
        if self._janitor.poll() is None:
            # A line, because a forked copy of this process would keep the pipe from closing.
            os.write(self.lifeline, b"\n")
            self._janitor.wait()
            os.close(self.lifeline)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
