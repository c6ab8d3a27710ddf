"""A temporary folder that is removed even when its owner is killed."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Self

# `command -p` finds rm whatever the owner's PATH is.
_REMOVER = 'trap "" HUP INT TERM; read -r _; command -p rm -rf -- "$1"'


class ScratchDirectory:
    """A separate process removes `path` once nobody holds `in_use_fd` open any more.

    The supervisors of programs that work in the folder hold it too, so the folder outlasts them.
    """

    def __init__(self, label: str, parent: Path | None = None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=f"sendonce-{label}-", dir=parent))
        watched, self.in_use_fd = os.pipe()
        self._remover = subprocess.Popen(
            ["/bin/sh", "-c", _REMOVER, "sendonce-remover", self.path],
            stdin=watched,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(watched)

    def remove(self) -> None:
        if self._remover.poll() is None:
            # A line, because a forked copy of this process would keep the pipe from closing.
            os.write(self.in_use_fd, b"\n")
            self._remover.wait()
            os.close(self.in_use_fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
