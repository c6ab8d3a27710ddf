"""Kafka's and Debezium's jars, fetched once through Maven into the user's cache."""

import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from .processes import Process, StackError
from .programs import find_maven
from .scratch import ScratchDirectory

POM = Path(__file__).with_name("pom.xml")
DOWNLOAD_SECONDS = 1800


def jar_folder() -> Path:
    """Where the jars of this POM belong. The folder exists only when it is complete."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    return cache / "sendonce" / f"jars-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"


def fetch_jars(progress: Callable[[str], None] = lambda _: None) -> Path:
    """Return the folder that holds `libs` and `plugins`, downloading them if need be."""
    folder = jar_folder()
    if folder.exists():
        return folder
    progress("Downloading Kafka and Debezium through Maven (first run only)")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = (folder.parent / "download.lock").open("w")
    except OSError as error:
        raise StackError(
            f"Cannot keep Kafka's jars in {folder.parent}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _download(folder)
    return folder


def _download(folder: Path) -> None:
    maven = [find_maven(), "--batch-mode", "--quiet", "--strict-checksums", "--update-snapshots"]
    with ScratchDirectory("download", parent=folder.parent) as staging:
        shutil.copy(POM, staging.path)
        Process("Maven", [*maven, "package"], directory=staging).run(DOWNLOAD_SECONDS)
        (staging.path / "jars").rename(folder)


if __name__ == "__main__":
    try:
        fetch_jars(lambda message: print(message, file=sys.stderr))
    except StackError as failure:
        sys.exit(str(failure))
