"""Runs a class from Kafka's jars."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from .jars import fetch_jars
from .processes import Process
from .programs import find_java
from .scratch import ScratchDirectory

JVM_FLAGS = (
    "-Xms128m",
    "-Xmx512m",
    "-XX:+ExitOnOutOfMemoryError",
    # On few cores, parallel collectors and the optimising compiler cost more than they return.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    # A killed JVM would leave its counters file in /tmp.
    "-XX:-UsePerfData",
    "-Djava.awt.headless=true",
    "-Djava.net.preferIPv4Stack=true",
    f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}",
)


def java_process(
    name: str, main_class: str, arguments: Sequence[str | Path], directory: ScratchDirectory
) -> Process:
    java = [find_java(), *JVM_FLAGS, f"-Djava.io.tmpdir={directory.path}"]
    class_path = fetch_jars() / "libs" / "*"
    return Process(name, [*java, "-cp", class_path, main_class, *arguments], directory=directory)


def write_properties(path: Path, properties: Mapping[str, str]) -> Path:
    lines = [f"{name}={_escape(value)}\n" for name, value in properties.items()]
    path.write_text("".join(lines), encoding="ascii")
    return path


def _escape(value: str) -> str:
    """Properties files share JSON's escapes for backslashes, line ends and other alphabets."""
    return json.dumps(value)[1:-1]
