"""Asks a local server whether it is ready."""

from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from .processes import LOOPBACK


def is_healthy(port: int, path: str = "/healthz") -> bool:
    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status == HTTPStatus.OK
    except (OSError, HTTPException):
        return False
