"""Follows a page as its reader does, in a terminal."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from sendonce.sandbox.stack.processes import Process
from tests.adoption.recipes import ROOT, all_blocks, file_name

NOT_IN_A_CLONE = shutil.ignore_patterns(
    *(".*", "build", "*.egg-info", "__pycache__"),
    *("sendonce.toml", "secrets", "shop", "chaos-runs"),
)


def copy_of(source, folder):
    return shutil.copytree(source, folder, ignore=NOT_IN_A_CLONE)


class Terminal:
    """Keeps its folder and its variables from one command to the next."""

    def __init__(self, folder, **variables):
        # The developer's own settings could name a real provider.
        inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith("SENDONCE_")}
        self._environment = inherited | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PIP_COMPILE": "0",
            "PIP_CONSTRAINT": str(ROOT / "constraints.txt"),
            **variables,
        }
        state = folder / ".terminal"
        state.write_text(f"PWD={shlex.quote(str(folder))}")
        self._state = shlex.quote(str(state))

    def _shell(self, commands):
        return ["sh", "-ec", f'. {self._state}; cd "$PWD"\n{commands}']

    def run(self, commands):
        shell = self._shell(f"set -a\n{commands}\nexport -p > {self._state}")
        done = subprocess.run(shell, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self, command):
        """As in a second terminal like this one."""
        return Process(command, self._shell(f"exec {command}"), self._environment).start()

    def append(self, name, text):
        self.run(f"printf %s {shlex.quote(text)} >> {name}")

    def follow(self, page):
        """Runs its commands and saves its files. A `text` block must have just been printed."""
        printed = ""
        for language, code in all_blocks(page):
            if language == "sh":
                printed = self.run(code)
            elif language == "text":
                for line in code.splitlines():
                    assert re.search(_pattern(line), printed), f"No {line!r} in:\n{printed}"
            else:
                self.append(file_name(code), code)


def _pattern(line):
    """An ellipsis stands for what varies."""
    return ".*".join(map(re.escape, line.split("…")))


def filled_in(page, own_values):
    """The page with the reader's own values in place of its examples."""
    for example, own in own_values.items():
        assert example in page, example
        page = page.replace(example, own)
    return page
