"""Follows a guide's code, in a folder that stands for a clone."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from sendonce.sandbox.installation import SENDONCE

ROOT = Path(__file__).parents[2]
LEFTOVERS = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
# What a reader leaves running in other terminals. Here the fixtures run it.
SERVICES = re.compile(r"sendonce (stack|worker|serve)\b")


def follow(guide, installation, then="", **variables):
    """Run the guide and `then` in one shell. A Python block is added to the file it names."""
    clone = installation.config_path.parent
    shutil.copytree(ROOT / "outbox", clone / "outbox", ignore=LEFTOVERS)
    (clone / "dev").write_text(f'#!/bin/sh\nshift\nexec {shlex.join(SENDONCE)} "$@"\n')
    (clone / "dev").chmod(0o755)

    text = (ROOT / "docs" / "guides" / f"{guide}.md").read_text()
    steps = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            path = code.partition("\n")[0].removeprefix("# ")
            steps.append(f"cat >> {path} <<'PYTHON'\n{code}PYTHON\n")
        elif not SERVICES.search(code):
            steps.append(code)

    environment = installation.environment() | variables
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment |= {"PIP_COMPILE": "0", "PIP_CONSTRAINT": str(ROOT / "constraints.txt")}
    script = "".join([*steps, then])
    done = subprocess.run(
        ["sh", "-ec", script], cwd=clone, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
