"""Large attachments, stored once for each tenant under their SHA-256. Mail carries the digest."""

import hashlib
import os
import re
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from pydantic import TypeAdapter

from .model import MEGABYTE
from .names import Tenant
from .plaintext import refuse_plain_http

if TYPE_CHECKING:
    from obstore.store import ObjectStore, S3Credential

MAX_STORED_BYTES = 25 * MEGABYTE

# Tells an empty store from an unmounted volume or a wrong bucket.
MARKER = "sendonce-store"
# Retention moves an object here first. Readers still find it, so a race loses nothing.
LEAVING = "leaving"

_TENANT = TypeAdapter[str](Tenant)
_RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=5)}


class AttachmentStore:
    """`url` is a directory or `s3://bucket/prefix`, and `namespace` is the installation's.

    The other arguments are for S3. Those left out come from the usual AWS_ variables, except that
    given keys are never joined by the environment's session token or role.
    """

    def __init__(
        self,
        url: str | Path,
        *,
        namespace: str,
        endpoint: str | None = None,
        region: str | None = None,
        access_key_id: str | None = None,
        secret_access_key: str | None = None,
        session_token: str | None = None,
        allow_plaintext: bool = False,
    ) -> None:
        # Apart by namespace, or one installation's retention would delete another's objects.
        namespace = namespace.strip().lower()
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", namespace):
            raise ValueError("namespace must be the one in the workers' settings")
        self._url = str(url).strip()
        self._namespace = namespace
        self._objects: ObjectStore | None = None
        parts = urlsplit(self._url)
        is_s3 = parts.scheme == "s3" and parts.netloc
        if "://" in self._url and not (is_s3 or parts.scheme == "file"):
            raise ValueError("url must be a directory or s3://bucket/prefix")
        if self._directory() is None:
            self._s3_address = _s3_address(endpoint, region, allow_plaintext)
            self._s3_login = _s3_login(access_key_id, secret_access_key, session_token)

    @property
    def objects(self) -> "ObjectStore":
        """The obstore store that holds this namespace's objects."""
        if self._objects is None:
            self._objects = self._open()
        return self._objects

    def put(self, content: bytes | Path, *, tenant: str = "default") -> str:
        """Store a file for a tenant, and return the digest for `Attachment(digest=...)`.

        Storing it again keeps one copy and starts its retention afresh.
        """
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        if size > MAX_STORED_BYTES:
            raise ValueError("a stored attachment must be at most 25 MB")
        content = content.read_bytes() if isinstance(content, Path) else content
        digest = hashlib.sha256(content).hexdigest()
        path = object_path(_TENANT.validate_python(tenant), digest)
        self._require_marker()
        self.objects.put(path, content, use_multipart=False)
        return digest

    def mark(self) -> None:
        """Make a new store usable. `sendonce setup` does this."""
        if directory := self._directory():
            directory.mkdir(mode=0o770, parents=True, exist_ok=True)
        self.objects.put(MARKER, b"")

    def _require_marker(self) -> None:
        """Or a mistyped namespace or an unmounted volume would swallow the file."""
        directory = self._directory()
        try:
            if directory and not directory.is_dir():
                raise FileNotFoundError
            self.objects.head(MARKER)
        except FileNotFoundError:
            raise FileNotFoundError(
                "No attachment store is set up at this url and namespace. Check both against the "
                "workers' settings, and run `sendonce setup`."
            ) from None

    def _directory(self) -> Path | None:
        parts = urlsplit(self._url)
        if parts.scheme == "s3":
            return None
        root = unquote(parts.path) if parts.scheme == "file" else self._url
        return Path(root).expanduser() / self._namespace

    def _open(self) -> "ObjectStore":
        try:
            from obstore.store import LocalStore, S3Store
        except ImportError:
            raise ImportError("Stored attachments need the extra [attachments]: obstore.") from None

        if directory := self._directory():
            return LocalStore(directory)
        login = self._s3_login
        config: Any = self._s3_address | ({"skip_signature": False} if login else {})
        # `from_url` cannot pass on the option that holds the endpoint.
        url = urlsplit(f"{self._url.rstrip('/')}/{self._namespace}")
        return S3Store(
            url.netloc,
            prefix=unquote(url.path).strip("/"),
            config=config,
            # Keys in `config` would be merged with the environment's login.
            credential_provider=(lambda: login) if login else None,
            client_options={"allow_http": True},
            retry_config=_RETRIES,
        )


def _s3_address(endpoint: str | None, region: str | None, allow_plaintext: bool) -> dict[str, str]:
    endpoint = _given_or(endpoint, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    if not allow_plaintext:
        refuse_plain_http(endpoint, "attachments")
    # Of obstore's two options for an endpoint, this one wins over the other and over variables.
    address = {"aws_endpoint_url_s3": endpoint, "region": _given_or(region)}
    return {name: value for name, value in address.items() if value}


def _s3_login(key_id: str | None, secret: str | None, token: str | None) -> "S3Credential | None":
    """None leaves the login to the environment."""
    if not (key_id or secret or token):
        return None
    key_id = _given_or(key_id, "AWS_ACCESS_KEY_ID")
    secret = _given_or(secret, "AWS_SECRET_ACCESS_KEY")
    if not (key_id and secret):
        raise ValueError("set both access_key_id and secret_access_key, or neither")
    return {
        "access_key_id": key_id,
        "secret_access_key": secret,
        "token": _given_or(token) or None,
        "expires_at": None,
    }


def _given_or(given: str | None, *variables: str) -> str:
    return next(filter(None, (given, *map(os.environ.get, variables))), "").strip()


def object_path(tenant: str, digest: str) -> str:
    """Made of hashes alone, so no caller can name a path."""
    return f"{hashlib.sha256(tenant.encode()).hexdigest()[:32]}/{digest}"
