"""An S3 endpoint that takes connections and never answers."""

import socket

from sendonce.sandbox.stack.processes import LOOPBACK

from .stage import Stage


class SilentStore:
    """`settings` make a worker or a server use it."""

    def __init__(self, stage: Stage) -> None:
        self._listener = socket.create_server((LOOPBACK, 0), backlog=4096)
        stage.cleanup.callback(self.close)
        self.settings = {
            "attachments__url": "s3://silent/store",
            "attachments__endpoint": f"http://{LOOPBACK}:{self._listener.getsockname()[1]}",
            "attachments__region": "us-east-1",
            "attachments__access_key_id": "unused",
            "attachments__secret_access_key": "unused",
        }

    def close(self) -> None:
        """Cuts the requests that wait, and refuses new ones."""
        self._listener.close()
