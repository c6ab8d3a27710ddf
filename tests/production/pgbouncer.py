"""A private PgBouncer in transaction mode."""

import os
import shutil
import socket

from sendonce.sandbox.stack.processes import LOOPBACK, Process, free_port
from sendonce.sandbox.stack.service import Service

CONFIG = """
[databases]
* = host={host} port={postgres_port}

[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
default_pool_size = 3
; Whatever leans on session state breaks at once.
server_round_robin = 1
server_reset_query_always = 1
"""


class PgBouncer(Service):
    label = "pgbouncer"

    def __init__(self, postgres, logins):
        super().__init__()
        self.port = free_port()
        self._postgres, self._logins = postgres, logins

    def _make_directory(self):
        return self._postgres._make_directory()  # a place that another account can reach

    def _prepare(self, directory):
        program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        assert program, "These tests need pgbouncer. Install it."
        config, users = directory.path / "pgbouncer.ini", directory.path / "users.txt"
        users.write_text("".join(f'"{name}" "{word}"\n' for name, word in self._logins.items()))
        ports = {"port": self.port, "postgres_port": self._postgres.port}
        config.write_text(CONFIG.format(host=LOOPBACK, users=users, **ports))
        # It refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            directory.path.chmod(0o711)
            for path in (config, users):
                shutil.chown(path, user)
        return Process("PgBouncer", [program, config], directory=directory, user=user)

    def _is_ready(self):
        with socket.socket() as attempt:
            return attempt.connect_ex((LOOPBACK, self.port)) == 0
