"""Operators' sessions. Postgres holds their hashes, so any server process can check or end one."""

import hmac
import secrets
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Self

from ...operations.tokens import token_hash
from ...store.connection import Connection
from ...store.queries import named_queries

COOKIE = "sendonce_session"
LIFETIME_SECONDS = 12 * 3600

_QUERIES = named_queries(__file__, "sessions")


@dataclass(frozen=True)
class Session:
    name: str
    read_only: bool
    cookie: str = field(repr=False)

    @classmethod
    def begin(cls, connection: Connection, token: str) -> Self | None:
        """None unless it is an operator's token that is not revoked."""
        cookie = secrets.token_urlsafe(32)
        hashes = {"token": token_hash(token), "session": token_hash(cookie)}
        with connection.transaction():
            lifetime = timedelta(seconds=LIFETIME_SECONDS)
            connection.execute(_QUERIES["begin"], {**hashes, "lifetime": lifetime})
        return cls.resume(connection, cookie)

    @classmethod
    def resume(cls, connection: Connection, cookie: str) -> Self | None:
        found = connection.execute(_QUERIES["find"], {"session": token_hash(cookie)}).fetchone()
        return cls(**found, cookie=cookie) if found else None

    def sign(self, purpose: str, text: str = "") -> str:
        return hmac.new(self.cookie.encode(), f"{purpose}\n{text}".encode(), "sha256").hexdigest()

    def signed(self, signature: str, purpose: str, text: str = "") -> bool:
        return hmac.compare_digest(signature.encode(), self.sign(purpose, text).encode())


def end_session(connection: Connection, cookie: str) -> None:
    with connection.transaction():
        connection.execute(_QUERIES["end"], {"session": token_hash(cookie)})
