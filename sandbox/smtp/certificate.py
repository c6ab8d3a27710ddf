"""A self-signed certificate for servers on loopback."""

import subprocess
from pathlib import Path

from ..stack.processes import LOOPBACK


def make_certificate(folder: Path) -> tuple[Path, Path]:
    """Returns the files of the certificate and its key."""
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 7 -subj /CN=loopback"
        f" -addext subjectAltName=IP:{LOOPBACK} -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True, timeout=60)
    return folder / "certificate.pem", folder / "key.pem"
