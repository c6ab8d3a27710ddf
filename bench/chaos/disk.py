"""A Postgres on a small file system of its own, which can be filled. Mounting one needs root."""

import errno
import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sendonce.sandbox.stack.postgres import Postgres
from sendonce.sandbox.stack.processes import Process
from sendonce.sandbox.stack.scratch import ScratchDirectory

# The image is sparse, and lies under its own mount point. The script stays to unmount it, so that
# no mount is left when the campaign is killed. Barriers would sync the image at each commit.
_MOUNT = """
set -e
truncate -s "$2" image
/sbin/mkfs.ext4 -q -m 0 -N 20000 -O ^has_journal image
trap 'umount -l "$1"; exit' TERM
mount -o loop,noatime,nobarrier image "$1"
echo mounted
sleep infinity & wait
"""
_BLOCK = 4096


class PostgresOnDisk(Postgres):
    def __init__(
        self, disk_bytes: int, settings: Mapping[str, str], replica_of: Postgres | None = None
    ) -> None:
        super().__init__(settings, replica_of)
        self._disk_bytes = disk_bytes
        self._mount: Process | None = None

    @contextmanager
    def full_disk(self) -> Iterator[None]:
        """Blocks are only reserved, so this takes no room on the disk that holds the image."""
        path = self._directory.path / "filler"
        try:
            with path.open("wb") as filler:
                size, step = 0, self._disk_bytes
                while step >= _BLOCK:
                    try:
                        os.posix_fallocate(filler.fileno(), size, step)
                        size += step
                    except OSError as error:
                        if error.errno != errno.ENOSPC:
                            raise
                        step //= 2
            yield
        finally:
            path.unlink()

    def close(self) -> None:
        if self._process:
            self._process.kill()
        if self._mount:
            self._mount.stop()
        super().close()

    def _prepare(self, directory: ScratchDirectory) -> Process:
        command = ["/bin/sh", "-c", _MOUNT, "mount", directory.path, str(self._disk_bytes)]
        mount = Process("Mounting a disk", command, directory=directory, halt_signal=signal.SIGTERM)
        self._mount = mount.start()
        mount.wait_ready(lambda: "mounted\n" in mount.log_text())
        return super()._prepare(directory)
