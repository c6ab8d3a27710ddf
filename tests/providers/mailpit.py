"""Mailpit, a real SMTP server, on loopback."""

import shutil
import socket
from contextlib import contextmanager

import httpx

from sendonce.sandbox.stack.processes import LOOPBACK, Process, free_port


class Mailpit:
    def __init__(self, http):
        self.address = f"{LOOPBACK}:{free_port()}"
        self._http = http

    def is_ready(self):
        try:
            with socket.create_connection(self.address.split(":"), timeout=5):
                return self._http.get("/readyz").is_success
        except (OSError, httpx.TransportError):
            return False

    def count(self):
        return self._http.get("/api/v1/messages").json()["total"]

    def take(self):
        """The only mail, as Mailpit parsed it and as bytes."""
        [summary] = self._http.get("/api/v1/messages").json()["messages"]
        path = f"/api/v1/message/{summary['ID']}"
        found = self._http.get(path).json(), self._http.get(f"{path}/raw").content
        self._http.delete("/api/v1/messages").raise_for_status()
        return found


@contextmanager
def running_mailpit(folder, *options):
    program = shutil.which("mailpit")
    assert program, "These tests need mailpit. `./dev test` installs it."
    web = f"{LOOPBACK}:{free_port()}"
    with httpx.Client(base_url=f"http://{web}", trust_env=False, timeout=30) as http:
        server = Mailpit(http)
        command = [program, "--disable-version-check", "--smtp-disable-rdns", *options]
        command += ["--listen", web, "--smtp", server.address, "--database", folder / "mail.db"]
        process = Process("Mailpit", command, env={})
        try:
            process.start().wait_ready(server.is_ready, timeout=30)
            yield server
        finally:
            process.kill()
