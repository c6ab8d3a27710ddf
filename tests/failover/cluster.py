"""A primary and its streaming replica behind one address, as a managed Postgres has them."""

import socket
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg

from sendonce.sandbox.stack.postgres import Postgres
from sendonce.sandbox.stack.processes import LOOPBACK, wait_until

SMALL = {"shared_buffers": "32MB"}


class Forwarder:
    """Passes each connection on to whatever port is `target` at the time."""

    def __init__(self, target):
        self.target = target
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection((LOOPBACK, self.target)) as far:
            threading.Thread(target=self._carry, args=[near, far], daemon=True).start()
            self._carry(far, near)

    @staticmethod
    def _carry(source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Cluster:
    def __enter__(self):
        self._cleanup = ExitStack()
        self.primary = self._cleanup.enter_context(Postgres(SMALL))
        self._address = Forwarder(self.primary.port)
        self._cleanup.callback(self._address.close)
        direct = self.primary.create_database("shop")
        self.url = direct.replace(f":{self.primary.port}/", f":{self._address.port}/")
        self.replica = self._cleanup.enter_context(Postgres(SMALL, replica_of=self.primary))
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def catch_up(self):
        written = ask(self.primary, "SELECT pg_current_wal_lsn()")
        replayed = f"SELECT pg_last_wal_replay_lsn() >= '{written}'"
        wait_until(lambda: ask(self.replica, replayed), "the replica to catch up")

    def lag(self):
        """The replica has all that was committed so far, and gets nothing more."""
        self.catch_up()
        ask(self.replica, "ALTER SYSTEM SET primary_conninfo = ''")
        ask(self.replica, "SELECT pg_reload_conf()")
        receivers = "SELECT count(*) FROM pg_stat_wal_receiver"
        wait_until(lambda: not ask(self.replica, receivers), "streaming to stop")

    def fail_over(self):
        self.primary.kill()
        assert ask(self.replica, "SELECT pg_promote()")
        self._address.target = self.replica.port

    def go_back_to_a_copy_of_the_disk(self):
        """The replica starts as a primary after a crash would, on the same timeline."""
        self.primary.kill()
        folder = ask(self.replica, "SHOW data_directory")
        self.replica.kill()
        (Path(folder) / "standby.signal").unlink()
        self.replica.start()
        self._address.target = self.replica.port


def ask(server, query):
    with psycopg.connect(server.url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.description and cursor.fetchone()[0]
