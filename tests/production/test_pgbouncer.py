"""Everything but Debezium goes through PgBouncer, and no login is a superuser."""

import psycopg
from psycopg.rows import dict_row

from sendonce.sandbox.installation import Installation, provider_settings
from tests.pipeline.watching import assert_accepted_once
from tests.production.checking import diagnose, failed, sound_verdict
from tests.production.pgbouncer import PgBouncer
from tests.records import Records

PASSWORD = "dummy-password"
LOGINS = {
    "pool_owner": "REPLICATION",
    "pool_web": "IN ROLE pooled_application",
    "pool_sender": "IN ROLE pooled_worker",
    "pool_debezium": "REPLICATION IN ROLE pooled_connector",
}


def test_the_pipeline_through_pgbouncer(postgres, kafka, kafka_connect, provider, tmp_path):
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        for duty in ("application", "worker", "connector"):
            admin.execute(f"CREATE ROLE pooled_{duty} NOLOGIN")
        for login, options in LOGINS.items():
            admin.execute(f"CREATE ROLE {login} LOGIN PASSWORD '{PASSWORD}' {options}")
        admin.execute("CREATE DATABASE pooled OWNER pool_owner")
    pooler = PgBouncer(postgres, dict.fromkeys(LOGINS, PASSWORD))

    def url(login, port=pooler.port):
        return f"postgresql://{login}:{PASSWORD}@127.0.0.1:{port}/pooled"

    settings = {
        "database_url": url("pool_sender"),
        "namespace": "pooled",
        "recovery_seconds": 86_400,
        "providers": {"main": provider_settings(provider)},
        "kafka": {
            "brokers": kafka.brokers,
            "connect_url": kafka_connect.url,
            "partitions": 2,
            "connector_database_url": url("pool_debezium", postgres.port),
        },
    }
    options = {"autocommit": True, "prepare_threshold": None, "row_factory": dict_row}
    with pooler, Installation(settings, tmp_path) as ours:
        ours.run("setup", database_url=url("pool_owner"))
        ours.start_worker()
        with psycopg.connect(url("pool_web"), **options) as application:
            records = Records(application)
            provider.inject("invalid", recipient="refused@mail.example")
            large = {"to": ["refused@mail.example"], "text": "x" * 100_000}
            refused = records.enqueue("refused", large)
            ids = [refused, *records.enqueue_many(200)]
            records.wait_for_states(accepted=200, quarantined=1)
            ours.run("dlq", "replay", refused, "--note", "The address is fine.")
            records.wait_for_states(accepted=201)

        assert sound_verdict(ours, provider, ids).paths == {"stream": 201}
        assert_accepted_once(provider, ids)
        ours.run("tenant", "set", "acme", "--rate", 5)
        assert not failed(diagnose(ours))
        # With the schema up to date, a login that does not own it can run `setup` too.
        ours.run("setup")
        ours.run("teardown", database_url=url("pool_owner"))
