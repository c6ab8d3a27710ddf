"""The connector, the topics, and whether a record gets from the outbox to Kafka."""

from collections.abc import Iterator
from uuid import uuid4

from ...connectors.config import config_without_database
from ...connectors.connect_api import ConnectApi
from ...connectors.settings import ConnectorSettings
from ...store.connection import Connection
from ...store.settings import Names
from ...streams.clients import admin_client
from ...streams.probe import time_arrival
from ...streams.settings import KafkaSettings
from ...streams.topics import consumer_lag, group_size, missing_topics
from .database import QUERIES, check_login
from .findings import RUN_SETUP, Finding, attempt, failure, ok, passed, skipped, warning

_ARRIVAL_SECONDS = 10
_CONNECT_SECONDS = 15


def check_stream(kafka: KafkaSettings, connector: ConnectorSettings, names: Names) -> list[Finding]:
    """What Kafka and Connect can tell, without the database and without writing anything."""
    findings = check_connect_and_kafka(kafka, connector, names, None)
    if passed(one for one in findings if one.check == "topics"):
        findings += attempt("group", lambda: check_group(kafka, names))
    # Somebody else may run the connector, which is no concern.
    return [one for one in findings if connector.connect_url or one.check != "connector"]


def check_connect_and_kafka(
    kafka: KafkaSettings, connector: ConnectorSettings, names: Names, connection: Connection | None
) -> list[Finding]:
    # Connect keeps its state in Kafka, and without a broker it takes minutes to answer.
    if unreachable := attempt("topics", lambda: check_broker(kafka)):
        return [skipped("connector", "the broker"), *unreachable]
    return [
        *attempt("connector", lambda: check_connector(connector, names, connection)),
        *attempt("topics", lambda: check_topics(kafka, names)),
    ]


def check_connector(
    settings: ConnectorSettings, names: Names, connection: Connection | None
) -> Iterator[Finding]:
    if settings.connect_url is None:
        fix = "Set `connect_url` under [kafka], unless someone else runs the connector."
        yield warning("connector", "Kafka Connect was not asked for its state.", fix)
        return
    with ConnectApi(settings, names, _CONNECT_SECONDS) as api:
        config, status = api.config(), api.status()
    if config is None:
        yield failure("connector", f"Kafka Connect has no connector {names.connector}.", RUN_SETUP)
        return
    if status.running:
        yield ok("connector", f"{names.connector} is RUNNING.")
    else:
        state = status.state
        if state == "RUNNING":
            state = status.task_state or "without a task"
        detail = f"The connector {names.connector} is {state}. {status.problem or ''}"
        yield failure("connector", detail, RUN_SETUP)
    if connection:
        yield from _check_its_login(connection, names, config.get("database.user", ""))

    # Its address and login are left out: `setup` often runs with other ones than `doctor`.
    wanted = config_without_database(names)
    changed = [key for key, value in wanted.items() if config.get(key) != value]
    if changed:
        detail = f"Its config differs from this release's in {', '.join(changed)}."
        yield warning("connector", detail, RUN_SETUP)


def _check_its_login(connection: Connection, names: Names, login: str) -> Iterator[Finding]:
    # A config provider's reference names no role. The arrival check covers that case.
    role = connection.execute(QUERIES["role"], {"role": login}).fetchone()
    if role is None:
        return
    yield from check_login(connection, names, "connector", login)
    if not role["may_replicate"]:
        fix = f'Run ALTER ROLE "{login}" REPLICATION; (on RDS, grant it rds_replication).'
        yield warning("grants", f"Debezium's login {login} lacks REPLICATION.", fix)
    if role["may_read_mail"]:
        yield warning(
            "grants",
            f"Debezium's login {login} can read mail, and Kafka Connect shows its password.",
            f"Name a login with only {names.role('connector')} in `connector_database_url`, run "
            f"`sendonce setup`, and change the password of {login}.",
        )


def check_broker(settings: KafkaSettings) -> list[Finding]:
    """It finds nothing, or raises."""
    with admin_client(settings):
        return []


def check_topics(settings: KafkaSettings, names: Names) -> Iterator[Finding]:
    if missing := missing_topics(settings, names):
        detail = f"Kafka has no topic {', '.join(missing)}, or this login may not see it."
        yield failure("topics", detail, f"{RUN_SETUP} `setup --print topics` has the ACLs.")
    else:
        yield ok("topics", "All exist.")


def check_arrival(
    connection: Connection,
    settings: KafkaSettings,
    names: Names,
    patience: float = _ARRIVAL_SECONDS,
) -> Iterator[Finding]:
    """Debezium says RUNNING while it retries for ever, so send a record that is no mail."""
    token = uuid4()

    def send() -> None:
        with connection.transaction():
            connection.execute(QUERIES["probe"], {"token": token})

    seconds = time_arrival(settings, names, str(token), send, patience)
    if seconds is None:
        yield failure(
            "arrival",
            f"A test record did not get from the outbox to Kafka in {patience:g} s.",
            "See Connect's log: it may be far behind, write to another cluster, or lack Write on "
            "the topics. Meanwhile the sweep sends the mail.",
        )
    else:
        yield ok("arrival", f"A test record got from the outbox to Kafka in {seconds:.2f} s.")


def check_group(settings: KafkaSettings, names: Names) -> Iterator[Finding]:
    group = names.consumer_group
    if members := group_size(settings, names):
        yield ok("group", f"{members} in {group}, with a lag of {consumer_lag(settings, names):,}.")
    else:
        fix = "Start a worker with the [kafka] settings. If one runs, see its `stream.waiting` log."
        yield warning("group", f"No worker is in the group {group}.", fix)
