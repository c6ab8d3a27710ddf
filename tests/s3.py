"""A private S3-compatible server: SeaweedFS on loopback, with a dummy login and no telemetry."""

import json
import os
import shutil
import uuid
from pathlib import Path

import httpx
import pytest

from sendonce.sandbox.stack.processes import LOOPBACK, Process, free_port
from sendonce.sandbox.stack.service import Service

BUCKET = "reports"
ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"
REGION = "us-east-1"


class S3Server(Service):
    label = "s3"

    def __init__(self):
        super().__init__()
        self.port = free_port()
        self.endpoint = f"http://{LOOPBACK}:{self.port}"
        self._filer_port = free_port()
        self._grpc_ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}

    def close(self):
        super().close()
        # No option moves these sockets into the server's own folder.
        for part, port in self._grpc_ports.items():
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)

    def settings(self, **changes):
        """An `[attachments]` table for a new, empty prefix."""
        return {
            "url": f"s3://{BUCKET}/{uuid.uuid4().hex}",
            "endpoint": self.endpoint,
            "region": REGION,
            "access_key_id": ACCESS_KEY,
            "secret_access_key": SECRET_KEY,
        } | changes

    def _prepare(self, directory):
        program = shutil.which("weed")
        assert program, "These tests need weed, from SeaweedFS. `./dev test` installs it."
        login = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
        identity = {"name": "tests", "credentials": [login], "actions": ["Admin"]}
        (directory.path / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            "dir": directory.path,
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "master.telemetry": "false",
            "master.port": free_port(),
            "master.volumeSizeLimitMB": 256,
            "master.peers": "none",  # No election to wait for.
            "volume.port": free_port(),
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "filer.port": self._filer_port,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.ip.bind": LOOPBACK,
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            **{f"{part}.port.grpc": port for part, port in self._grpc_ports.items()},
        }
        command = [program, "server", *(f"-{name}={value}" for name, value in options.items())]
        # No proxy, login or settings of the person who runs the tests.
        env = {"PATH": os.defpath, "HOME": str(directory.path), "TMPDIR": str(directory.path)}
        # One volume is enough, and the usual seven take longer to make.
        env["WEED_MASTER_VOLUME_GROWTH_COPY_1"] = "1"
        return Process("SeaweedFS", command, env, directory=directory)

    def _is_ready(self):
        """Writing the first file also makes the bucket."""
        first_file = f"http://{LOOPBACK}:{self._filer_port}/buckets/{BUCKET}/ready"
        try:
            with httpx.Client(trust_env=False, timeout=10) as client:
                client.get(f"{self.endpoint}/healthz")
                return client.put(first_file, content=b"ready").is_success
        except httpx.TransportError:
            return False


@pytest.fixture(scope="session")
def s3():
    with S3Server() as server:
        yield server
