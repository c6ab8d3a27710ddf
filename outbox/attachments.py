"""Large attachments, stored once for each tenant under their SHA-256. Mail carries the digest."""

import asyncio
import hashlib
import re
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from pydantic import TypeAdapter

from .model import MEGABYTE
from .names import Tenant

if TYPE_CHECKING:
    from obstore.store import ObjectStore

MAX_STORED_BYTES = 25 * MEGABYTE

# Tells an empty store from an unmounted volume or a wrong bucket.
MARKER = "sendonce-store"
# Retention moves an object here first. Readers still find it, so a race loses nothing.
LEAVING = "leaving"

_TENANT = TypeAdapter[str](Tenant)
_RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=5)}


class AttachmentStore:
    """`url` is a directory or `s3://bucket/prefix`, and `namespace` is the installation's.

    The other arguments are for S3. Those left out come from the usual AWS_ variables.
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
    ) -> None:
        # Apart by namespace, or one installation's retention would delete another's objects.
        namespace = namespace.strip().lower()
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", namespace):
            raise ValueError("namespace must be the one in the workers' settings")
        login = {"access_key_id": access_key_id, "secret_access_key": secret_access_key}
        self._s3_options = {"endpoint": endpoint, "region": region, **login}
        self._url = str(url).strip()
        self._namespace = namespace
        self._objects: ObjectStore | None = None
        if "://" in self._url and urlsplit(self._url).scheme not in ("s3", "file"):
            raise ValueError("url must be a directory or s3://bucket/prefix")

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

    async def put_async(self, content: bytes | Path, *, tenant: str = "default") -> str:
        return await asyncio.to_thread(self.put, content, tenant=tenant)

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
        options: Any = {name: value for name, value in self._s3_options.items() if value}
        return S3Store.from_url(
            f"{self._url.rstrip('/')}/{self._namespace}",
            config=options,
            client_options={"allow_http": True},
            retry_config=_RETRIES,
        )


def object_path(tenant: str, digest: str) -> str:
    """Made of hashes alone, so no caller can name a path."""
    return f"{hashlib.sha256(tenant.encode()).hexdigest()[:32]}/{digest}"
