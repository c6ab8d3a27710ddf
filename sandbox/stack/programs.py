"""Finds the system programs that the stack needs, or says how to install them."""

import os
import re
import shutil
import subprocess
import sys
from glob import glob
from pathlib import Path

from .processes import StackError

OLDEST_POSTGRES = 15
OLDEST_JAVA = 17
POSTGRES_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
)
# Homebrew keeps its JDKs off PATH.
JAVA_FOLDERS = (
    "/usr/lib/jvm/*/bin",
    "/opt/homebrew/opt/openjdk*/bin",
    "/usr/local/opt/openjdk*/bin",
    "/home/linuxbrew/.linuxbrew/opt/openjdk*/bin",
)


class MissingProgramError(StackError):
    def __init__(self, what: str, *, apt: str, brew: str, advice: str = "") -> None:
        on_macos = sys.platform == "darwin"
        command = f"brew install {brew}" if on_macos else f"sudo apt-get install {apt}"
        super().__init__(f"The local stack needs {what}. Install it with `{command}`{advice}.")


def find_postgres() -> Path:
    """The folder that holds `postgres` and `initdb`."""
    if chosen := os.environ.get("SENDONCE_POSTGRES_BIN", "").strip():
        folder = Path(chosen).expanduser().absolute()
        if not _holds_postgres(folder):
            raise StackError(
                f"SENDONCE_POSTGRES_BIN is {chosen}, which is not a folder with `postgres` and "
                f"`initdb` of Postgres {OLDEST_POSTGRES} or newer. Correct it or unset it."
            )
        return folder
    for server in _candidates("postgres", POSTGRES_FOLDERS):
        if _holds_postgres(server.parent):
            return server.parent
    raise MissingProgramError(
        f"Postgres {OLDEST_POSTGRES} or newer",
        apt="postgresql",
        brew="postgresql@18",
        advice=", or set SENDONCE_POSTGRES_BIN to the bin folder of one",
    )


def find_java() -> Path:
    candidates = _candidates("java", JAVA_FOLDERS)
    if java_home := os.environ.get("JAVA_HOME"):
        candidates.insert(0, Path(java_home, "bin", "java").absolute())
    for java in candidates:
        if _major_version(java) >= OLDEST_JAVA:
            return java
    raise MissingProgramError(
        f"Java {OLDEST_JAVA} or newer",
        apt="default-jre-headless",
        brew="openjdk",
        advice=", or set JAVA_HOME to one",
    )


def find_maven() -> Path:
    if maven := shutil.which("mvn"):
        return Path(maven).absolute()
    raise MissingProgramError("Maven, to fetch Kafka and Debezium", apt="maven", brew="maven")


def report_missing(names: list[str]) -> int:
    """For `./dev`: print the names that a package would supply, and each reason as an error."""
    finders = {"postgres": find_postgres, "java": find_java, "maven": find_maven}
    exit_code = 0
    for name in names:
        try:
            finders[name]()
        except StackError as error:
            exit_code = 1
            print(error, file=sys.stderr)
            if isinstance(error, MissingProgramError):
                print(name)
    return exit_code


def _candidates(program: str, folders: tuple[str, ...]) -> list[Path]:
    """The one on PATH first, then those in the usual folders, highest version first."""
    found = [shutil.which(program)]
    for pattern in folders:
        found += sorted(glob(f"{pattern}/{program}"), reverse=True)
    return [Path(path).resolve() for path in found if path]


def _holds_postgres(folder: Path) -> bool:
    return (folder / "initdb").exists() and _major_version(folder / "postgres") >= OLDEST_POSTGRES


def _major_version(program: Path) -> int:
    """Zero for a program that does not run, like the `java` that macOS has without a JDK."""
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return 0
    version = re.search(rb" (\d+)", answer.stdout)
    return int(version[1]) if version else 0


if __name__ == "__main__":
    sys.exit(report_missing(sys.argv[1:]))
