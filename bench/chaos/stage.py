"""The installation under test, with short timings, on a stack whose every part can be broken."""

import os
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psycopg

from sendonce.outbox import AttachmentStore
from sendonce.sandbox.installation import SENDONCE, Installation, has_joined, stack_settings
from sendonce.sandbox.stack.health import is_healthy
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.postgres import Postgres
from sendonce.sandbox.stack.processes import LOOPBACK, Process, free_port, wait_until
from sendonce.sandbox.stack.service import Service
from sendonce.store.queries import named_queries
from sendonce.store.settings import Names
from tests.upgrade.released import Release

from ..rig import OUT_OF_REACH
from . import tenants
from .access import AccessEndpoint
from .background import Repeating
from .disk import PostgresOnDisk
from .event_endpoint import EventEndpoint
from .network import Network
from .plan import LEASE_SECONDS, SESSION_SECONDS, Plan
from .providers import Providers
from .queries import QUERIES
from .workers import Supervised, WallClock

FAULT_QUERIES = named_queries(__file__, "faults")
NAMES = Names("chaos")
PARTITIONS = 6
# One provider with idempotency keys, and two without. Each has its name and the key of its URL.
PROVIDER_LINKS = {
    "resend": ("main", "base_url"),
    "smtp": ("relay", "url"),
    "postmark": ("postmark", "base_url"),
}
POSTGRES_LINKS = ("application", "postgres", "connector")
_WORKERS = 3
_MAIN = "from sendonce.cli.main import main; main()"


class Stage:
    def __init__(self, plan: Plan, logs: Path, cleanup: ExitStack) -> None:
        self.logs = logs
        # Since when today's release runs alone.
        self.upgraded_at = None if plan.upgrades else 0.0
        self._plan = plan
        self._cleanup = cleanup
        self.network = cleanup.enter_context(Network(logs / "relays.log"))
        self.stack = self._start_stack()
        directory = self.stack.directory
        self.providers = cleanup.enter_context(Providers(plan, directory))
        self.events = cleanup.enter_context(EventEndpoint())
        self.access = cleanup.enter_context(AccessEndpoint())
        threading.Thread(target=self.access.serve_forever, daemon=True).start()
        cleanup.callback(self.access.shutdown)
        self.files = AttachmentStore(directory / "files", namespace=NAMES.namespace)

        self.secrets = directory / "secrets"
        self.secrets.mkdir()
        self.installation = Installation(self._settings(), directory)
        # Never cut, and the same after a failover.
        self.database_url = self.installation.database_url
        # The workers have a copy, so that commands still work while theirs is invalid.
        self.workers_config = directory / "workers.toml"
        self.installation.write_config(self.workers_config)
        self.clocks = [WallClock(directory / f"clock-{number}") for number in range(_WORKERS)]

        self.supervised = Supervised()
        cleanup.callback(self.supervised.kill)
        self.workers = [
            Process("A worker", [], log_path=logs / f"worker-{number}.log")
            for number in range(_WORKERS)
        ]
        with self.connect() as connection:
            connection.execute(QUERIES["create_orders"])
        if plan.upgrades:
            self._install_old_release()
        else:
            self.run("setup")
            self.use_new_release()
        self.supervised.processes += self.workers
        self.supervised.start_those_ended()
        cleanup.enter_context(Repeating(self.supervised.start_those_ended, 1))
        for worker in self.workers:
            worker.wait_ready(lambda worker=worker: has_joined(worker))

    @property
    def worker_starts(self) -> int:
        return sum(worker.log_text().count('"worker.started"') for worker in self.workers)

    def connect(self) -> psycopg.Connection:
        return psycopg.connect(
            self.database_url,
            autocommit=True,
            connect_timeout=5,
            options="-c statement_timeout=30s",
        )

    def value(self, name: str, *parameters: object) -> Any:
        with self.connect() as connection:
            return connection.execute(FAULT_QUERIES[name], parameters or None).fetchone()[0]

    def run(self, *arguments: object, **options: Any) -> Any:
        """A command of today's release."""
        return self.installation.run(*arguments, secrets_dir=self.secrets, **options)

    def new_postgres(self, replica_of: Postgres | None = None) -> Postgres:
        """Not yet started."""
        if "full_disk" in self._plan.kinds:
            # Room for the WAL up to the slot's cap, and for the mail.
            postgres = PostgresOnDisk((6 << 30) + 4096 * self._plan.notifications, {}, replica_of)
        else:
            postgres = Postgres(replica_of=replica_of)
        self._cleanup.callback(postgres.close)
        return postgres

    def use_new_release(self) -> None:
        """On its schema. Workers run it from their next start."""
        tenants.set_up(self.run, self._plan, self.stack.directory, False)
        port = free_port()
        self.server = Process(
            "The server",
            [*SENDONCE, "serve", "--port", str(port)],
            self.installation.environment(secrets_dir=self.secrets),
            self.logs / "server.log",
        )
        self.supervised.processes.append(self.server.start())
        environment = self._workers_environment(self.installation)
        environment["SENDONCE_CONFIG"] = os.fspath(self.workers_config)
        steps_clocks = any(kind.startswith("worker_clock") for kind in self._plan.kinds)
        for worker, clock in zip(self.workers, self.clocks, strict=True):
            worker.command = [*SENDONCE, "worker"]
            worker.env = environment | (clock.environment() if steps_clocks else {})
        wait_until(lambda: is_healthy(port), "the server", 60)
        self.providers.send_events(f"http://{LOOPBACK}:{port}")

    def keep_log(self, service: Service) -> None:
        with (self.logs / f"{service.label}.log").open("a") as log:
            log.write(service.log_text())

    def _start_stack(self) -> LocalStack:
        stack, port = LocalStack(), free_port()
        stack.postgres = self.new_postgres()
        relay_port = self.network.add("kafka", port)
        stack.kafka.listen_behind_relay(port, relay_port)
        self._workers_brokers = f"{LOOPBACK}:{relay_port}"
        return self._cleanup.enter_context(stack)

    def _settings(self) -> dict[str, Any]:
        lead_through = self.network.lead_through
        settings = stack_settings(self.stack, NAMES.namespace)
        kafka, providers = settings["kafka"], self.providers.tables(False)
        self._workers_database_url = lead_through("postgres", settings["database_url"])
        for link, (name, key) in PROVIDER_LINKS.items():
            providers[name][key] = lead_through(link, providers[name][key])
        kafka |= {
            "partitions": PARTITIONS,
            "session_timeout_seconds": SESSION_SECONDS,
            "connector_database_url": lead_through("connector", kafka["connector_database_url"]),
        }
        return settings | {
            "database_url": lead_through("application", settings["database_url"]),
            "providers": providers,
            "events": self.events.settings,
            "lease_seconds": LEASE_SECONDS,
            "recovery_seconds": OUT_OF_REACH if self._plan.stream_only else 5,
            "access": {"url": self.access.url, "secret": self.access.secret, "timeout_seconds": 1},
            "attachments": {"url": str(self.stack.directory / "files")},
            "retention": {"outbox_hours": 0.02},
        }

    def _install_old_release(self) -> None:
        folder = self.stack.directory / "released"
        self.release = Release(folder)
        settings, providers = dict(self.installation.settings), self.providers.tables(True)
        del settings["events"]
        for name, key in PROVIDER_LINKS.values():
            if name in providers:
                providers[name][key] = settings["providers"][name][key]
        self.old = self.release.installation(settings | {"providers": providers}, folder)
        self.old.run("setup")
        tenants.set_up(self.old.run, self._plan, self.stack.directory, True)
        for worker in self.workers:
            worker.command = [*self.release.python(_MAIN), "worker"]
            worker.env = self._workers_environment(self.old)

    def _workers_environment(self, installation: Installation) -> dict[str, str]:
        return installation.environment(
            database_url=self._workers_database_url,
            kafka__brokers=self._workers_brokers,
            secrets_dir=self.secrets,
        )
