"""The links between the parts, each through a relay."""

import json
import socket
import sys
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from sendonce.sandbox.stack.processes import LOOPBACK, Process, free_port


class Network:
    """The relays have a process of their own, where the load cannot hold them up."""

    def __init__(self, log_path: Path) -> None:
        self._control_port = free_port()
        self._ports: dict[str, int] = {}
        command = [sys.executable, "-P", Path(__file__).with_name("relay.py"), self._control_port]
        self._process = Process("The relays", list(map(str, command)), log_path=log_path)

    def __enter__(self) -> Self:
        self._process.start().wait_ready(lambda: "listening" in self._process.log_text())
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()

    def add(self, link: str, target: int) -> int:
        """Returns the port that leads to `target`."""
        self._ports[link] = free_port()
        self.change(link, target=target)
        return self._ports[link]

    def lead_through(self, link: str, url: str) -> str:
        target = urlsplit(url).port
        return url.replace(f"{LOOPBACK}:{target}", f"{LOOPBACK}:{self.add(link, target)}")

    def change(self, link: str, **changes: object) -> int:
        """Takes the arguments of `Relay.change`. Returns how much the link has ever held back."""
        with socket.create_connection((LOOPBACK, self._control_port), timeout=30) as control:
            control.sendall(json.dumps({"port": self._ports[link], **changes}).encode() + b"\n")
            return int(control.recv(64))
