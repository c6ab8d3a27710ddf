"""Starts and steers the stand-in provider from tests, benchmarks and the demo."""

import ssl
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import httpx
import orjson

from ..smtp.certificate import make_certificate
from ..stack.processes import LOOPBACK, Process, free_port, python_module
from ..stack.scratch import ScratchDirectory
from .ledger import Accepted, Copy, LoggedRequest
from .options import DEFAULT_API_KEYS, Kind

__all__ = ["Accepted", "LoggedRequest", "SandboxProvider"]


class SandboxProvider:
    """As a context manager it runs the stand-in as a subprocess; `at` steers a running one."""

    def __init__(
        self,
        latency: float = 0,
        rate: float | None = None,
        api_keys: Sequence[str] = (),
        kind: Kind = "resend",
        tls: bool = False,
    ) -> None:
        if kind not in DEFAULT_API_KEYS:
            raise ValueError(f"kind must be one of {', '.join(DEFAULT_API_KEYS)}")
        self.kind: Kind = kind
        api_keys = api_keys or [DEFAULT_API_KEYS[kind]]
        port = free_port()
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{port}"
        self.api_key = api_keys[0]
        command = [*python_module("sendonce.sandbox.provider"), f"--port={port}"]
        command += [f"--latency={latency}", *(f"--api-key={key}" for key in api_keys)]
        command.append(f"--kind={kind}")
        if rate is not None:
            command.append(f"--rate={rate}")
        self._cleanup = ExitStack()
        self.ca_file: str | None = None
        if tls:
            folder = self._cleanup.enter_context(ScratchDirectory("provider")).path
            self.ca_file, key_file = map(str, make_certificate(folder))
            command += ["--tls", self.ca_file, key_file]
        self._process: Process | None = Process("The sandbox provider", command)
        self._http = self._cleanup.enter_context(_control_client(self.ca_file))

    @classmethod
    def at(cls, url: str, ca_file: str | None = None) -> Self:
        provider = cls.__new__(cls)
        provider.url = url.rstrip("/")
        provider.ca_file = ca_file
        provider._process = None
        provider._cleanup = ExitStack()
        provider._http = provider._cleanup.enter_context(_control_client(ca_file))
        options = provider._get("options")
        provider.kind = options["kind"]
        provider.api_key = next(iter(options["api_keys"]), DEFAULT_API_KEYS[provider.kind])
        return provider

    def __enter__(self) -> Self:
        if self._process:
            try:
                self._process.start().wait_ready(self._is_ready, timeout=60)
            except BaseException:
                self._process.kill()
                self._cleanup.close()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        if self._process:
            self._process.stop()

    @property
    def pid(self) -> int | None:
        """None for a stand-in that something else started."""
        return self._process.pid if self._process else None

    def ledger(self, bodies: bool = False) -> list[Accepted]:
        return [Accepted(**row) for row in self._get("ledger", bodies=bodies)]

    def copies(self) -> list[Copy]:
        """The ledger in short, at a fraction of its time and memory."""
        return list(map(Copy._make, self._get("copies")))

    def requests(self) -> list[LoggedRequest]:
        return [LoggedRequest(**row) for row in self._get("requests")]

    def accepted_count(self) -> int:
        return self._get("counts")["accepted"]

    def request_count(self) -> int:
        """Of requests to send. A batch is one."""
        return self._get("counts")["requests"]

    def throttled_count(self) -> int:
        """How many of those got a 429."""
        return self._get("counts")["throttled"]

    def lookup_count(self) -> int:
        """Refused ones too. Lookups are not in `requests()`."""
        return self._get("counts")["lookups"]

    def event_settings(self, queue: bool = False) -> dict[str, str]:
        """The provider settings that verify its events. With `queue`, those for SES's SQS."""
        if queue and self.kind != "ses":
            raise ValueError("Only ses has a queue of events.")
        return self._get("event-settings", queue=queue)

    def request_subscription(self) -> None:
        """SES only: post SNS's SubscriptionConfirmation to `webhook_url`."""
        self._post("request-subscription")

    def confirmation_count(self) -> int:
        """How often ConfirmSubscription has succeeded."""
        return self._get("counts")["confirmations"]

    def inject(
        self,
        fault: str,
        times: int | None = 1,
        recipient: str | None = None,
        sender_domain: str | None = None,
        key: str | None = None,
        probability: float = 1.0,
        retry_after: float | str | None = None,
        seed: int = 0,
        name: str | None = None,
    ) -> None:
        """Spoil the next `times` matching requests, or with None all of them until cleared."""
        self._post(
            "inject",
            fault=fault,
            times=times,
            recipient=recipient,
            sender_domain=sender_domain,
            key=key,
            probability=probability,
            retry_after=None if retry_after is None else str(retry_after),
            seed=seed,
            name=name,
        )

    def strikes(self) -> dict[str, float]:
        """When each fault that was injected with a `name` last met a request."""
        return self._get("strikes")

    def release(self) -> None:
        """End the hangs: an accepted mail gets its reply, and any other a cut connection."""
        self._post("release")

    def release_webhooks(self, copies: int = 1, shuffle_seed: int | None = None) -> None:
        """Send the events that `hold_webhooks` kept: each `copies` times, shuffled if seeded."""
        self._post("release-webhooks", copies=copies, shuffle_seed=shuffle_seed)

    def webhook_counts(self) -> dict[str, int]:
        """How many events are `held`, `pending`, `acknowledged` and `given_up`."""
        return self._get("webhooks")

    def clear_faults(self) -> None:
        """Forget every injected fault, and release what hangs."""
        self._post("clear-faults")

    def configure(self, **options: Any) -> None:
        """Change the named fields of `Options`, and leave the others."""
        self._post("configure", **options)

    def advance_clock(self, seconds: float) -> None:
        """Age the idempotency keys. The rate limit and the ledger keep real time."""
        self._post("advance-clock", seconds=seconds)

    def reset(self) -> None:
        """Go back to the state at start, options included."""
        self._post("reset")

    def _is_ready(self) -> bool:
        try:
            return self._http.get(f"{self.url}/healthz", timeout=5).is_success
        except httpx.TransportError:
            return False

    def _get(self, name: str, **query: Any) -> Any:
        response = self._http.get(f"{self.url}/_sandbox/{name}", params=query)
        return orjson.loads(response.raise_for_status().content)

    def _post(self, name: str, /, **fields: Any) -> None:
        response = self._http.post(f"{self.url}/_sandbox/{name}", json=fields)
        if response.status_code == 422:
            raise ValueError(response.json()["message"])
        response.raise_for_status()


def _control_client(ca_file: str | None) -> httpx.Client:
    roots = ssl.create_default_context(cafile=ca_file) if ca_file else True
    # A proxy from the environment cannot reach this machine's loopback.
    return httpx.Client(trust_env=False, verify=roots, timeout=60)
