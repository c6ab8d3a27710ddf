"""One connector, through Kafka Connect's REST API."""

import re
import time
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Self

import httpx

from ..store.errors import OperatorError
from ..store.settings import Names
from ..store.tls import https_context
from .settings import ConnectorSettings

CHECK_THE_LOGIN = (
    "Connect needs Debezium's Postgres plugin, and a login with REPLICATION and the connector role "
    "at an address that it can reach: `connector_database_url` under [kafka]."
)

# Connect tries the database before it takes a config, and gives up after 90 s.
_ANSWER_SECONDS = 100
_PATIENCE_SECONDS = 30
_LONGEST_CAUSE = 600


@dataclass(frozen=True)
class ConnectorStatus:
    # MISSING, or the state that Connect gives: RUNNING, PAUSED, STOPPED, FAILED and so on.
    state: str
    task_state: str | None = None
    # The root cause of a failure.
    problem: str | None = None

    @property
    def running(self) -> bool:
        return self.state == self.task_state == "RUNNING"


class ConnectApi:
    def __init__(
        self, settings: ConnectorSettings, names: Names, answer_seconds: float = _ANSWER_SECONDS
    ) -> None:
        if settings.connect_url is None:
            raise OperatorError("Set `connect_url` under [kafka], such as http://localhost:8083.")
        password = settings.connect_password.get_secret_value() if settings.connect_password else ""
        self._url = settings.connect_url
        self._name = names.connector
        self._secrets = {password} if password else set()
        self._client = httpx.Client(
            auth=(settings.connect_username or "", password) if password else None,
            timeout=httpx.Timeout(answer_seconds, connect=5),
            verify=https_context(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def config(self) -> dict[str, str] | None:
        config = self._request("GET", "/config")
        self._keep_secret(config or {})
        return config

    def put_config(self, config: dict[str, str]) -> None:
        self._keep_secret(config)
        if self._request("PUT", "/config", config) is None:
            raise self._not_connect()

    def status(self) -> ConnectorStatus:
        found = self._request("GET", "/status")
        if found is None:
            return ConnectorStatus("MISSING")
        connector, task = found["connector"], next(iter(found["tasks"]), {})
        trace = connector.get("trace") or task.get("trace")
        problem = self._root_cause(trace) if trace else None
        return ConnectorStatus(connector["state"], task.get("state"), problem)

    def stop(self) -> None:
        """Return once its task is gone, and with it any record of an earlier failure."""
        self._request("PUT", "/stop")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.status() != ConnectorStatus("STOPPED"):
            if time.monotonic() > deadline:
                raise OperatorError(f"The connector {self._name} does not stop. See Connect's log.")
            time.sleep(0.1)

    def resume(self) -> None:
        self._request("PUT", "/resume")

    def forget_offsets(self) -> None:
        self._request("DELETE", "/offsets")

    def delete(self) -> None:
        self._request("DELETE", "")

    def _request(self, method: str, path: str, body: Any = None) -> Any:
        """The answer's JSON, or None when there is none or the connector does not exist."""
        response = self._send_patiently(method, f"{self._url}/connectors/{self._name}{path}", body)
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise OperatorError(
                f"Kafka Connect at {self._url} refused the login. "
                "Check `connect_username` and `connect_password` under [kafka]."
            )
        if response.is_success and not response.content:
            return None
        try:
            answer = response.json()
        except ValueError:
            raise self._not_connect() from None
        if response.is_success:
            return answer
        if response.status_code == HTTPStatus.NOT_FOUND:
            return None
        if not isinstance(answer, dict):
            raise self._not_connect()
        raise OperatorError(
            f"Kafka Connect refused the connector {self._name}: "
            f"{self._without_secrets(str(answer.get('message')))} {CHECK_THE_LOGIN}"
        )

    def _send_patiently(self, method: str, url: str, body: Any) -> httpx.Response:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                response = self._client.request(method, url, json=body)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise OperatorError(
                    f"Cannot reach Kafka Connect at {self._url} ({type(error).__name__}). "
                    "Check that it is running, and `connect_url` under [kafka]."
                ) from None
            # Connect answers so while its workers rebalance, as they do after every change.
            busy = response.status_code == HTTPStatus.CONFLICT or (
                response.is_server_error and "rebalance" in response.text
            )
            if not busy or time.monotonic() > deadline:
                return response
            time.sleep(0.2)

    def _not_connect(self) -> OperatorError:
        return OperatorError(
            f"{self._url} does not answer like Kafka Connect. Check `connect_url` under [kafka]."
        )

    def _root_cause(self, trace: str) -> str:
        causes = re.findall(r"^Caused by: (.*)", trace, re.MULTILINE) or trace.splitlines()[:1]
        return self._without_secrets(causes[-1])

    def _keep_secret(self, config: dict[str, str]) -> None:
        if password := config.get("database.password"):
            self._secrets.add(password)

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        advice_removed = text.partition("You can also find the above list")[0]
        return " ".join(advice_removed.split())[:_LONGEST_CAUSE]
