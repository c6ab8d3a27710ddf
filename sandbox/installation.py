"""A sendonce installation on local services, driven through its command line as a user would."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

from .provider import options
from .provider.client import SandboxProvider
from .stack.health import is_healthy
from .stack.local import LocalStack
from .stack.logins import create_connector_login
from .stack.processes import LOOPBACK, Process, StackError, free_port, python_module

SENDONCE = python_module("sendonce.cli")
# The stand-in has no rate limit unless it is given one.
SANDBOX_REQUESTS_PER_SECOND = 100_000


def provider_settings(provider: SandboxProvider, **changes: Any) -> dict[str, Any]:
    """A `[providers.NAME]` table for the stand-in."""
    key = {"api_key": provider.api_key}
    account = {
        "ses": {
            "region": options.SES_REGION,
            "configuration_set": options.SES_CONFIGURATION_SET,
            "access_key_id": provider.api_key,
            "secret_access_key": options.SES_SECRET_ACCESS_KEY,
        },
        "postmark": key | {"message_stream": options.POSTMARK_STREAM},
        "mailgun": key | {"domain": options.MAILGUN_DOMAIN},
    }
    return {
        "kind": provider.kind,
        **account.get(provider.kind, key),
        "base_url": provider.url,
        **({"tls_ca_file": provider.ca_file} if provider.ca_file else {}),
        "requests_per_second": SANDBOX_REQUESTS_PER_SECOND,
        **changes,
    }


def stack_settings(stack: LocalStack, name: str) -> dict[str, Any]:
    """Settings for a new database on the stack, under a namespace of the same name."""
    url = stack.postgres.create_database(name)
    settings: dict[str, Any] = {"database_url": url, "namespace": name}
    if stack.kafka and stack.connect:
        settings["kafka"] = {
            "brokers": stack.kafka.brokers,
            "connect_url": stack.connect.url,
            "connector_database_url": create_connector_login(url, name),
        }
    return settings


def local_settings(
    stack: LocalStack, provider: SandboxProvider, name: str = "sendonce"
) -> dict[str, Any]:
    """`stack_settings`, with the stand-in as the provider `main`."""
    return stack_settings(stack, name) | {"providers": {"main": provider_settings(provider)}}


def has_started(worker: Process) -> bool:
    """Whether its sweep runs."""
    return "worker.started" in worker.log_text(this_run=True)


def has_joined(worker: Process) -> bool:
    """Whether it has been a member of the consumer group since it started."""
    return "stream.joined" in worker.log_text(this_run=True)


class RunningServer(NamedTuple):
    process: Process
    url: str


class Installation:
    """Writes `settings` into `directory`. Leaving the context kills whatever it started."""

    def __init__(
        self, settings: Mapping[str, Any], directory: Path, program: Sequence[str] = SENDONCE
    ) -> None:
        self._program = program
        self.settings = settings
        self.database_url: str = settings["database_url"]
        self.config_path = directory / "sendonce.toml"
        self.processes: list[Process] = []
        self.write_config(self.config_path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as cleanup:
            for process in self.processes:
                cleanup.callback(process.kill)

    def write_config(self, path: Path) -> None:
        """The file appears whole, and only its owner can read the password in it."""
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        draft.touch(mode=0o600)
        draft.write_text(as_toml(self.settings), encoding="utf-8")
        draft.replace(path)

    def environment(self, **changes: object) -> dict[str, str]:
        """`changes` are settings, named as in variables: `providers__main__api_key="..."`."""
        # The caller's own variables would win over the file, and could name a real provider.
        inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith("SENDONCE_")}
        ours = {f"SENDONCE_{key.upper()}": str(value) for key, value in changes.items()}
        return {**inherited, "SENDONCE_CONFIG": str(self.config_path), **ours}

    def run(
        self, *arguments: object, check: bool = True, **changes: object
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*self._program, *map(str, arguments)],
            env=self.environment(**changes),
            capture_output=True,
            text=True,
            timeout=300,
        )
        if check and done.returncode != 0:
            raise StackError(f"`sendonce {arguments[0]}` failed:\n{done.stdout}{done.stderr}")
        return done

    def report(self, *arguments: object) -> Any:
        return json.loads(self.run(*arguments, "--json").stdout)

    def start(self, *arguments: object, **changes: object) -> Process:
        command = [*self._program, *map(str, arguments)]
        process = Process(f"sendonce {arguments[0]}", command, self.environment(**changes))
        self.processes.append(process)
        return process.start()

    def start_worker(self, **changes: object) -> Process:
        """Return once its sweep runs. With Kafka, it joins the group a little later."""
        worker = self.start("worker", **changes)
        worker.wait_ready(lambda: has_started(worker))
        return worker

    def start_server(self) -> RunningServer:
        """Return once it answers, on a free port."""
        port = free_port()
        server = self.start("serve", "--port", port)
        server.wait_ready(lambda: is_healthy(port))
        return RunningServer(server, f"http://{LOOPBACK}:{port}")


def as_toml(table: Mapping[str, Any], path: str = "") -> str:
    # JSON's strings, numbers, booleans and lists are also TOML's.
    lines = [f"{k} = {json.dumps(v)}\n" for k, v in table.items() if not isinstance(v, Mapping)]
    heading = f"\n[{path.rstrip('.')}]\n" if path and lines else ""
    tables = [as_toml(v, f"{path}{k}.") for k, v in table.items() if isinstance(v, Mapping)]
    return "".join([heading, *lines, *tables])
