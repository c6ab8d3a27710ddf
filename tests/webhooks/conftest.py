"""One real server and database: as the worker role, where the default is SERIALIZABLE."""

import json
import uuid
from datetime import UTC, datetime

import httpx
import pytest
from svix.webhooks import Webhook

from sendonce.sandbox.installation import Installation, provider_settings
from sendonce.sandbox.provider.options import DEFAULT_WEBHOOK_SECRET
from tests.cli.conftest import bare_cli  # noqa: F401
from tests.delivery.conftest import make_worker, worker, worker_loop  # noqa: F401
from tests.server.conftest import (
    PASSWORD,
    Server,
    install_with_a_worker_login,
    make_token,  # noqa: F401
    tenant,  # noqa: F401
)

KIM, LEE, SAM = "kim@mail.example", "lee@mail.example", "sam@mail.example"
OLD_SECRET = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3"
HARD = {"type": "Permanent", "message": f"550 {KIM} is unknown"}


def event(kind, mail, to=KIM, at=None, **data):
    data = {
        "email_id": "provider-id",
        "to": [to] if isinstance(to, str) else to,
        "subject": "Your receipt",
        "tags": {"sendonce_id": mail},
    } | data
    created_at = (at or datetime.now(UTC)).isoformat()
    return json.dumps({"type": f"email.{kind}", "created_at": created_at, "data": data})


def signed(body, secret=DEFAULT_WEBHOOK_SECRET, webhook_id=None, at=None):
    webhook_id, at = webhook_id or f"msg_{uuid.uuid4().hex}", at or datetime.now(UTC)
    return {
        "svix-id": webhook_id,
        "svix-timestamp": str(int(at.timestamp())),
        "svix-signature": Webhook(secret).sign(webhook_id, at, body),
    }


@pytest.fixture(scope="session")
def store(postgres):
    return install_with_a_worker_login(postgres)


@pytest.fixture(scope="package")
def installation(store, running_provider, tmp_path_factory):
    name = store.namespace
    address = store.database_url.get_secret_value().rpartition("@")[2]
    secrets = [OLD_SECRET, f"{DEFAULT_WEBHOOK_SECRET}\n"]
    settings = {
        "database_url": f"postgresql://{name}:{PASSWORD}@{address}",
        "namespace": name,
        "providers": {
            "main": provider_settings(running_provider, webhook_secret=secrets),
            "bare": provider_settings(running_provider),
        },
    }
    with Installation(settings, tmp_path_factory.mktemp("hooks")) as ours:
        yield ours


@pytest.fixture(scope="package")
def server(installation):
    return Server(installation)


@pytest.fixture(scope="package")
def http(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=30) as client:
        yield client


@pytest.fixture(autouse=True)
def no_mail_left_open(db):
    """The tests share a database, and one's worker would send another's mail."""
    yield
    db.execute("SELECT sendonce.cancel(key, tenant) FROM sendonce.status WHERE closed_at IS NULL")


@pytest.fixture(autouse=True)
def no_faults_left(provider):
    """The server shares the stand-in too, so it is reset even for a test that does not name it."""


@pytest.fixture
def post(http):
    """Signs and posts a body, which must be acknowledged."""

    def send(body, **signing):
        answer = http.post("/webhooks/main", content=body, headers=signed(body, **signing))
        assert answer.status_code == 200, answer.text

    return send


@pytest.fixture
def enqueue(records, tenant):  # noqa: F811
    return lambda tenant=tenant, **email: records.enqueue(uuid.uuid4().hex, email, tenant=tenant)


@pytest.fixture
def cli(bare_cli, installation, monkeypatch):  # noqa: F811
    for name in ("database_url", "namespace"):
        monkeypatch.setenv(f"SENDONCE_{name.upper()}", installation.settings[name])
    return bare_cli


@pytest.fixture
def statuses(db):
    query = (
        "SELECT recipient, status::text FROM sendonce.deliveries WHERE ref = sendonce.ref_of(%s)"
    )
    return lambda mail: {row["recipient"]: row["status"] for row in db.execute(query, [mail])}


@pytest.fixture
def suppressed(db, tenant):  # noqa: F811
    query = "SELECT hint, reason FROM sendonce.suppressions WHERE tenant = %s"
    return lambda tenant=tenant: {row["hint"]: row["reason"] for row in db.execute(query, [tenant])}
