"""Sessions, signed with their token's stored hash, so that any process can check them."""

import hmac
import secrets
import time
from dataclasses import dataclass, field
from typing import Self

from ...operations.tokens import find_operator
from ...store.connection import Connection

COOKIE = "sendonce_session"
LIFETIME_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Session:
    name: str
    read_only: bool
    _key: bytes = field(repr=False)
    _ends_at: int
    _nonce: str

    @classmethod
    def begin(cls, connection: Connection, secret: str) -> Self | None:
        token = find_operator(connection, secret=secret)
        if token is None:
            return None
        ends_at = int(time.time()) + LIFETIME_SECONDS
        return cls(token["name"], token["read_only"], token["hash"], ends_at, secrets.token_hex(16))

    @classmethod
    def resume(cls, connection: Connection, cookie: str) -> Self | None:
        try:
            encoded_name, end, nonce, signature = cookie.split(".")
            name, ends_at = bytes.fromhex(encoded_name).decode(), int(end)
        except ValueError:
            return None
        if ends_at < time.time() or "\0" in name:
            return None
        token = find_operator(connection, name=name)
        if token is None:
            return None
        session = cls(name, token["read_only"], token["hash"], ends_at, nonce)
        return session if session.signed(signature, "cookie") else None

    @property
    def cookie(self) -> str:
        return f"{self.name.encode().hex()}.{self._ends_at}.{self._nonce}.{self.sign('cookie')}"

    def sign(self, purpose: str, text: str = "") -> str:
        message = f"{purpose}\n{self._ends_at}\n{self._nonce}\n{text}"
        return hmac.new(self._key, message.encode(), "sha256").hexdigest()

    def signed(self, signature: str, purpose: str, text: str = "") -> bool:
        return hmac.compare_digest(signature.encode(), self.sign(purpose, text).encode())
