"""A private Postgres, ready for logical replication."""

import os
import pwd
import secrets
import shutil
import signal
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import psycopg
from psycopg import sql

from .processes import LOOPBACK, Process, free_port
from .programs import find_postgres
from .scratch import ScratchDirectory
from .service import Service

SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",
    "wal_level": "logical",
    "max_replication_slots": "32",
    "max_wal_senders": "32",
    "max_slot_wal_keep_size": "4GB",
    "max_connections": "300",
    "shared_buffers": "512MB",
}
INITDB_OPTIONS = (
    "--username=postgres",
    "--auth=scram-sha-256",
    "--encoding=UTF8",
    "--locale=C",
    "--no-sync",
)
REPLICA_OPTIONS = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync")


class Postgres(Service):
    """`url` logs in as the superuser, with a random password. `settings` win over the defaults."""

    label = "postgres"

    def __init__(
        self, settings: Mapping[str, str | None] | None = None, replica_of: "Postgres | None" = None
    ) -> None:
        super().__init__()
        self.port = free_port()
        self._primary = replica_of
        self._password: str = replica_of._password if replica_of else secrets.token_hex(16)
        given = {**SETTINGS, "port": str(self.port), **(settings or {})}
        # None leaves a setting to Postgres.
        self._settings = {name: value for name, value in given.items() if value is not None}
        self.url = self._url_of("postgres")

    def create_database(self, name: str) -> str:
        """Create an empty database and return its URL."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self._url_of(name)

    def drop_database(self, name: str) -> None:
        """Also ends the sessions that use it."""
        statement = sql.SQL("DROP DATABASE {} WITH (FORCE)").format(sql.Identifier(name))
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    def _url_of(self, database: str) -> str:
        path = quote(database, safe="")
        return f"postgresql://postgres:{self._password}@{LOOPBACK}:{self.port}/{path}"

    def _make_directory(self) -> ScratchDirectory:
        parent = Path(tempfile.gettempdir()).resolve()
        reachable = all(each.stat().st_mode & stat.S_IXOTH for each in (parent, *parent.parents))
        if os.geteuid() == 0 and not reachable:
            # The account that runs Postgres could not enter root's private TMPDIR.
            parent = Path("/tmp")
        return ScratchDirectory(self.label, parent)

    def _prepare(self, directory: ScratchDirectory) -> Process:
        programs = find_postgres()
        data = directory.path / "data"
        data.mkdir(mode=0o700)
        password_file = directory.path / "password"
        password_file.touch(mode=0o600)
        password_file.write_text(self._password)
        user = _hand_over(directory.path, data, password_file) if os.geteuid() == 0 else None
        # PGDATA, PGPORT and the like describe another server. macOS needs a valid LC_ALL.
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        env["LC_ALL"] = "C"

        fill = [programs / "initdb", *INITDB_OPTIONS, f"--pwfile={password_file}"]
        if self._primary:
            fill = [programs / "pg_basebackup", *REPLICA_OPTIONS, f"--dbname={self._primary.url}"]
        Process(
            "Making the data folder", [*fill, "-D", data], env, directory=directory, user=user
        ).run()
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        return Process(
            "Postgres",
            [programs / "postgres", "-D", data, *options],
            env,
            directory=directory,
            user=user,
            # SIGTERM would wait for every client to leave.
            stop_signal=signal.SIGINT,
            # A crash like SIGKILL, with recovery at the next start, but it takes the backends and
            # the shared memory with it.
            halt_signal=signal.SIGQUIT,
        )

    def _is_ready(self) -> bool:
        try:
            psycopg.connect(self.url, connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True


def _hand_over(folder: Path, *contents: Path) -> str:
    """Postgres refuses to run as root: give its files to another account, and name that."""
    try:
        user = pwd.getpwnam("postgres").pw_name
    except KeyError:
        user = "nobody"
    folder.chmod(0o711)
    for path in contents:
        shutil.chown(path, user)
    return user
