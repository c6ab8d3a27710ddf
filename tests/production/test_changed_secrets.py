"""A real worker and a real server take changed secrets while they run."""

import json

import httpx
import pytest

from bench.event_endpoint import SECRET, Endpoint
from sendonce.outbox.events import verify_event
from sendonce.sandbox.stack.health import is_healthy
from sendonce.sandbox.stack.processes import LOOPBACK, free_port, wait_until
from tests.monitoring.conftest import Monitor
from tests.production.checking import sound_verdict
from tests.production.mounted_secret import MountedSecret
from tests.records import held_by
from tests.server.conftest import PASSWORD, install_with_a_worker_login
from tests.webhooks.conftest import OLD_SECRET, event, signed

NEW_SECRET = "whsec_YS1uZXctc2VjcmV0LW9ubHktZm9yLXRoZXNlLXRlc3Rz"
NEW_PASSWORD = "a-new-dummy"


@pytest.fixture
def store(postgres):
    return install_with_a_worker_login(postgres)


@pytest.fixture
def endpoint():
    with Endpoint() as running:
        yield running


def causes_of_refusals(process):
    lines = [line for line in process.log_text().splitlines() if "settings.refused" in line]
    return [json.loads(line)["cause"] for line in lines]


def test_every_secret_is_replaced_in_a_mounted_secret(
    installation, store, database_url, db, records, provider, endpoint, tmp_path
):
    def login(password):
        return f"postgresql://{store.namespace}:{password}@{database_url.rpartition('@')[2]}"

    def report_delivery(signing_secret):
        body = event("delivered", mails[0])
        url, headers = f"http://{LOOPBACK}:{port}/webhooks/main", signed(body, signing_secret)
        return httpx.post(url, content=body, headers=headers, trust_env=False).status_code

    secret = MountedSecret(
        tmp_path / "secrets",
        database_url=login(PASSWORD),
        providers__main__api_key=provider.api_key,
        providers__main__webhook_secret=OLD_SECRET,
        events__url=endpoint.url,
        events__secret=SECRET,
    )
    port, monitor = free_port(), Monitor()
    server = installation.start("serve", "--port", port, secrets_dir=secret.folder)
    worker = installation.start_worker(secrets_dir=secret.folder, monitoring_port=monitor.port)
    server.wait_ready(lambda: is_healthy(port))

    # An invalid key changes nothing, and nor does the valid secret beside it.
    secret.update(providers__main__api_key="re_two words", events__secret=NEW_SECRET)
    wait_until(lambda: causes_of_refusals(worker) and causes_of_refusals(server), "the refusals")
    assert monitor.value("sendonce_settings_refused") == 1
    refusing = "SELECT FROM sendonce.workers WHERE has_refused_settings"
    wait_until(lambda: db.execute(refusing).rowcount, "the worker to report it")
    mails = records.enqueue_many(10, "before")
    records.wait_for_states(accepted=10)
    wait_until(lambda: len(endpoint.posts) == 10, "the events")
    assert verify_event(endpoint.posts[-1].body, endpoint.posts[-1].headers, SECRET)
    assert (report_delivery(NEW_SECRET), report_delivery(OLD_SECRET)) == (401, 200)

    provider.configure(api_keys=["re_replacement"])
    mails += records.enqueue_many(200, "while revoked")
    wait_until(lambda: "provider.paused" in worker.log_text(), "the pause")
    db.execute(f"ALTER ROLE {store.namespace} PASSWORD '{NEW_PASSWORD}'")
    secret.update(
        database_url=login(NEW_PASSWORD),
        providers__main__api_key="re_replacement",
        providers__main__webhook_secret=NEW_SECRET,
    )
    records.wait_for_states(accepted=len(mails), timeout=30)
    assert held_by(provider) == sorted(mails)
    assert sound_verdict(installation, provider, mails).in_doubt == 0

    # From here on, each needs the new password.
    wait_until(lambda: len(endpoint.posts) > len(mails), "the events")
    wait_until(lambda: "settings.taken" in server.log_text(), "the server to follow")
    cut = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = %s"
    db.execute(cut, [store.namespace])
    last = records.enqueue("after")
    wait_until(lambda: last.encode() in endpoint.posts[-1].body, "the last mail's event")
    assert verify_event(endpoint.posts[-1].body, endpoint.posts[-1].headers, NEW_SECRET)
    assert report_delivery(OLD_SECRET) == 401
    wait_until(lambda: report_delivery(NEW_SECRET) == 200, "a webhook to be stored")
    assert monitor.value("sendonce_settings_refused") == 0

    for process in (worker, server):
        assert process.running
        [cause] = causes_of_refusals(process)
        assert "providers.main.api_key" in cause
        for private in ("re_two", "re_replacement", NEW_SECRET, NEW_PASSWORD):
            assert private not in process.log_text()
