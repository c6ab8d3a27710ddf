import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from sendonce.sandbox.stack.processes import free_port


class Monitor:
    """A worker's monitoring port, as Prometheus and a kubelet use it."""

    def __init__(self):
        self.port = free_port()

    def get(self, path):
        return httpx.get(f"http://127.0.0.1:{self.port}{path}", timeout=30, trust_env=False)

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def value(self, name, **labels):
        matching = (s for s in self.samples() if labels.items() <= s.labels.items())
        return next((sample.value for sample in matching if sample.name == name), None)


@pytest.fixture
def monitor():
    return Monitor()
