"""What `setup` would make, as text for the people who own the database, Kafka or Connect."""

import json
import shlex

from psycopg import sql

from ..connectors.config import config_to_fill_in
from ..connectors.publication import publication_sql
from ..connectors.settings import ConnectorSettings
from ..store.schema import QUERIES
from ..store.script import install_script
from ..store.settings import Names, StoreSettings
from ..streams.settings import KafkaSettings
from ..streams.topics import wanted_topics

_PASSWORD = "<password>"


def sql_printout(names: Names, streaming: bool, events: bool) -> str:
    application, worker = names.role("application"), names.role("worker")
    stream = sql.SQL(QUERIES["set_stream_by_script"]).format(streaming=streaming, events=events)
    lines = [
        f"-- sendonce, for the namespace {names.namespace}. Run it with psql -v ON_ERROR_STOP=1.",
        "SET client_encoding = 'UTF8';",
        install_script(names.namespace),
        stream.as_string(),
        publication_sql(names, "create_missing_publication").as_string() if streaming else "",
        "",
        "-- Then the logins:",
        f"-- GRANT {application} TO <the application's login>;",
        f"-- CREATE ROLE mailer LOGIN PASSWORD '{_PASSWORD}' IN ROLE {worker};",
    ]
    if streaming:
        lines += [
            f"-- CREATE ROLE debezium LOGIN REPLICATION PASSWORD '{_PASSWORD}'"
            f" IN ROLE {names.role('connector')};",
            "-- The server needs wal_level = logical.",
        ]
    return "\n".join(lines)


def topics_printout(settings: KafkaSettings, names: Names) -> str:
    cluster = (
        f"--bootstrap-server {shlex.quote(settings.brokers)} --command-config admin.properties"
    )
    lines = ["# admin.properties holds an administrator's TLS and SASL settings, or nothing."]
    for topic in wanted_topics(settings, names):
        options = [f"--topic {topic.topic}", f"--partitions {topic.num_partitions}"]
        if settings.replicas:
            options.append(f"--replication-factor {settings.replicas}")
        options += [f"--config {key}={value}" for key, value in (topic.config or {}).items()]
        lines.append(f"kafka-topics.sh {cluster} --create --if-not-exists {' '.join(options)}")

    def allow(user: str, operation: str, *kinds: str) -> str:
        resources = " ".join(f"--{kind} {names.namespace}." for kind in kinds)
        return (
            f"kafka-acls.sh {cluster} --add --allow-principal {shlex.quote(f'User:{user}')} "
            f"--operation {operation} --resource-pattern-type prefixed {resources}"
        )

    event_readers = [
        "# An application that reads status events also needs Read on a group of its own.",
        f"kafka-acls.sh {cluster} --add --allow-principal 'User:<application>' "
        f"--operation Read --topic {names.events_topic}",
    ]
    return "\n".join(
        [
            *lines,
            "",
            "# Workers and commands only read, and Connect only writes. Both imply Describe.",
            "# For `sendonce setup` to make the topics itself, also allow it Create on them.",
            allow(settings.sasl_username or "<sendonce>", "Read", "topic", "group"),
            allow("<connect>", "Write", "topic"),
            *(event_readers if settings.events else []),
        ]
    )


def connector_printout(settings: ConnectorSettings, store: StoreSettings) -> str:
    """The body of a POST to Connect's /connectors."""
    config = config_to_fill_in(settings, store)
    return json.dumps({"name": store.names.connector, "config": config}, indent=2)
