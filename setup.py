"""Keeps the service's wheel from sharing a file with the client's. The rest is in pyproject.toml.

Both provide `sendonce.outbox`, and neither can depend on the other, as they are on no registry.
The client owns sendonce/outbox/. The service has its copy in sendonce/_service/outbox/, and puts
that folder first on the package's path, so that it never runs on a client of another version.
"""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ADDED_FILES = {
    "__init__.py": (
        "# The service's own `outbox` comes before that of the package sendonce-outbox.\n"
        '__path__.insert(0, f"{__path__[0]}/_service")\n'
    ),
    # Type checkers do not follow __path__.
    "outbox.pyi": "from ._service.outbox import *\n",
    "py.typed": "",
}


class BuildWithOwnOutbox(build_py):
    def run(self) -> None:
        if self.editable_mode:
            return
        package = Path(self.build_lib, "sendonce")
        # Whatever an earlier build left there would go into the wheel.
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        (package / "_service").mkdir()
        (package / "outbox").rename(package / "_service" / "outbox")
        for name, text in ADDED_FILES.items():
            (package / name).write_text(text, encoding="utf-8")


setup(cmdclass={"build_py": BuildWithOwnOutbox})
