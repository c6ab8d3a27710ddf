"""Printed set-up, a shared cluster, TLS with SCRAM, and teardown."""

import json
import subprocess

import httpx

from sendonce.connectors.publication import publishes_outbox
from sendonce.connectors.settings import ConnectorSettings
from sendonce.connectors.slot import slot_status
from sendonce.sandbox.installation import Installation
from sendonce.sandbox.stack.connect import Connect
from sendonce.sandbox.stack.logins import create_connector_login
from sendonce.sandbox.stack.programs import find_postgres
from sendonce.store.connection import connect
from sendonce.store.settings import StoreSettings
from sendonce.streams.settings import KafkaSettings
from sendonce.streams.topics import ensure_topics
from tests.connectors.conftest import connector_status
from tests.pipeline.watching import Notifications, assert_requested_once
from tests.production.checking import diagnose, failed, streams_one
from tests.records import Records
from tests.streams.test_outages import PASSWORD, own_broker  # noqa: F401


def test_a_second_namespace_from_the_printouts_shares_the_cluster_and_leaves_it(
    pipeline, postgres, kafka_connect, records, provider, tmp_path_factory
):
    url = postgres.create_database("printed")
    store = StoreSettings(database_url=url, namespace="printed-shop")
    login = create_connector_login(url, store.namespace)
    kafka = pipeline.settings["kafka"] | {"connector_database_url": login}
    settings = pipeline.settings | {
        "database_url": url,
        "namespace": store.namespace,
        "kafka": kafka,
    }
    names, password = store.names, httpx.URL(login).password
    connect_settings = ConnectorSettings(connect_url=kafka_connect.url)

    with (
        Installation(settings, tmp_path_factory.mktemp("second")) as second,
        connect(store.database_url) as db,
    ):
        script, topics, connector = printed = [
            second.run("setup", "--print", part).stdout for part in ("sql", "topics", "connector")
        ]
        assert password not in str(printed)
        assert httpx.URL(url).password not in str(printed)
        assert f"--topic {names.notifications_topic} --partitions 4" in topics
        psql = [find_postgres() / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", url]
        subprocess.run(psql, input=script.encode(), check=True)
        ensure_topics(KafkaSettings(brokers=settings["kafka"]["brokers"]), names)
        body = json.loads(connector.replace("<password>", password))
        httpx.post(
            f"{kafka_connect.url}/connectors", json=body, timeout=60, trust_env=False
        ).raise_for_status()

        theirs = Records(db)
        ids = [streams_one(pipeline, records, "one key"), streams_one(second, theirs, "one key")]
        assert_requested_once(provider, ids)
        assert Notifications(pipeline).length() == Notifications(second).length() == 1
        assert "streams from the slot" in second.run("setup").stdout

        without_kafka = {key: value for key, value in settings.items() if key != "kafka"}
        with Installation(without_kafka, tmp_path_factory.mktemp("plain")) as plain:
            assert f"the slot {names.slot} remains" in plain.run("setup").stdout
        db.execute("UPDATE sendonce.installation SET streaming = true")
        second.run("teardown")

        assert connector_status(connect_settings, names).state == "MISSING"
        assert not slot_status(db, names).exists
        assert publishes_outbox(db, names) is None
        theirs.enqueue("after the teardown")
        assert theirs.states() == {"accepted": 1, "queued": 1}
        assert db.execute("SELECT count(*) FROM sendonce.outbox").fetchone() == {"count": 1}
    records.wait_for(records.enqueue("the first goes on"), "accepted")


def test_the_pipeline_over_tls_with_scram(
    own_broker,  # noqa: F811
    plain_settings,
    records,
    provider,
    tmp_path,
):
    secure = own_broker[1] | {"tls_ca_file": str(own_broker[1]["tls_ca_file"])}
    client = {
        "security.protocol": "SASL_SSL",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": secure["tls_ca_file"],
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required "
        f'username="worker" password="{PASSWORD}";',
    }
    prefixes = ("", "producer.", "admin.")
    properties = {prefix + key: value for prefix in prefixes for key, value in client.items()}
    with Connect(secure["brokers"], properties) as debezium:
        login = create_connector_login(plain_settings["database_url"], plain_settings["namespace"])
        kafka = secure | {"connect_url": debezium.url, "connector_database_url": login}
        settings = plain_settings | {"recovery_seconds": 86_400, "kafka": kafka}
        with Installation(settings, tmp_path) as ours:
            ours.run("setup")
            assert_requested_once(provider, [streams_one(ours, records, "over TLS")])
            assert not failed(diagnose(ours))
            ours.run("teardown")
