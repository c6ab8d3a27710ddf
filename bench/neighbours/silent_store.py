"""An S3 endpoint that takes connections and never answers."""

import socket

from sendonce.sandbox.stack.processes import LOOPBACK

from .stage import Stage


def start_silent_store(stage: Stage) -> dict[str, str]:
    """Returns the settings that make a worker or a server use it."""
    listener = stage.cleanup.enter_context(socket.create_server((LOOPBACK, 0), backlog=4096))
    return {
        "attachments__url": "s3://silent/store",
        "attachments__endpoint": f"http://{LOOPBACK}:{listener.getsockname()[1]}",
        "attachments__region": "us-east-1",
        "attachments__access_key_id": "unused",
        "attachments__secret_access_key": "unused",
    }
