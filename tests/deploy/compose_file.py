"""Reads docker-compose.yml as Compose does, and runs our own services from it with no engine."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from sendonce.sandbox.stack.processes import LOOPBACK, Process
from tests.deploy.containers import ROOT


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read_services(**variables):
    """Neither the caller's variables nor a .env file take part."""
    command = ["docker-compose", "--env-file", os.devnull, "config", "--format", "json"]
    return json.loads(output_of(*command, env={"PATH": os.environ["PATH"], **variables}))[
        "services"
    ]


class LocalService:
    """A service's own command, variables, files and health check. Only `addresses` change."""

    def __init__(self, service, addresses, directory):
        self._service = service
        self._changes = {"0.0.0.0": LOOPBACK, **addresses}
        for mount in service.get("volumes", []):
            copy = directory / Path(mount["target"]).name
            if mount["type"] == "bind":
                copy.write_text(self._localised(Path(mount["source"]).read_text()))
            self._changes[mount["target"]] = str(copy)
        variables = service.get("environment", {})
        self.environment = {name: self._localised(value) for name, value in variables.items()}
        self.environment["PATH"] = str(Path(sys.executable).parent)
        # The working folder keeps a developer's own sendonce.toml out of reach.
        self._launcher = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(directory)]
        command = self._command(service["command"])
        self.process = Process(" ".join(service["command"]), command, self.environment)

    def is_healthy(self):
        kind, *words = self._service["healthcheck"]["test"]
        assert kind == "CMD"
        done = subprocess.run(self._command(words), env=self.environment, capture_output=True)
        return done.returncode == 0

    def run(self, *words):
        """Like `docker compose exec`."""
        return output_of(*self._command(words), env=self.environment)

    def url(self, port):
        return self._localised(f"http://{LOOPBACK}:{port}")

    def _command(self, words):
        return [*self._launcher, *map(self._localised, words)]

    def _localised(self, text):
        pattern = "|".join(map(re.escape, self._changes))
        return re.sub(pattern, lambda found: self._changes[found[0]], text)
