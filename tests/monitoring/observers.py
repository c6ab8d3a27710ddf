"""`status`, `doctor`, the console and the metrics, all in this process and asked together."""

import html
import json
import re
import uuid
import weakref

from starlette.testclient import TestClient

from sendonce.cli.settings import load_settings
from sendonce.operations.decision import Decision
from sendonce.operations.metrics import status_metrics
from sendonce.operations.status import read_status
from sendonce.operations.tokens import Token, create_token
from sendonce.server.app import create_app
from sendonce.server.resources import Resources

OPERATOR = Decision("operator", None)


def text_of(page):
    assert page.status_code == 200, page.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.text)).split())


class Observers:
    """In the folder of an installation's settings."""

    def __init__(self, cli, db):
        self.cli, self.db = cli, db
        settings = load_settings()
        resources = Resources(settings, settings, settings.kafka, settings.kafka)
        weakref.finalize(self, resources.console_connections.close)
        self._browser = TestClient(create_app(resources))
        self._token = create_token(db, Token(uuid.uuid4().hex, "operator"), OPERATOR)

    def run(self, *arguments):
        # The log of the workers in this process is no part of the output.
        self.cli._capsys.readouterr()
        return self.cli.attempt(*arguments)

    def page(self, path=""):
        page = self._browser.get(f"/console{path}")
        if page.url.path != "/console/sign-in":
            return page
        self._browser.post("/console/sign-in", data={"token": self._token}, follow_redirects=False)
        return self._browser.get(f"/console{path}")

    def submit(self, path, **fields):
        csrf = re.findall(r'name="csrf" value="(\w+)"', self.page("/search").text)[0]
        return self._browser.post(f"/console{path}", data={"csrf": csrf, **fields})

    def try_now(self, provider="main"):
        return text_of(self.submit("/try", provider=provider))

    def doctor(self):
        """Its exit code, and all that it found."""
        outcome = self.run("doctor", "--json")
        checks = json.loads(outcome.text)["checks"]
        return outcome.exit_code, " ".join(f"{one['detail']} {one['fix']}" for one in checks)

    def concerns(self):
        report = json.loads(self.run("status", "--json").text)
        return {one["cause"]: one for one in report["concerns"]}

    def agree_on(self, cause, scope, name=None, *, late=True, beside=()):
        """All report this concern, and no other but those `beside` it. Returns it."""
        concerns = self.concerns()
        assert set(concerns) == {cause, *beside}, concerns
        concern = concerns[cause]
        assert (concern["scope"], concern["name"]) == (scope, name)
        assert bool(concern["late"]) == late == (" late: " in concern["headline"])
        assert (name or "") in concern["headline"]

        page, (exit_code, findings) = text_of(self.page()), self.doctor()
        assert "All is well" not in page
        # Without the age, which moves on between the readings.
        why = concern["headline"].rpartition("late: ")[2]
        assert (why in page, why in findings) == (True, True), (page, findings)
        assert concern["fix"] in findings
        if late:
            assert (exit_code, concern["level"]) == (1, "failed")
        [gauge] = (m for m in status_metrics("shop", read_status(self.db)) if "concern" in m.name)
        assert (cause, scope) in {(s.labels["cause"], s.labels["scope"]) for s in gauge.samples}
        return concern

    def are_silent(self):
        """None has a concern, or lists anything that mail waits for."""
        status, page = self.run("status").text, text_of(self.page())
        assert status.endswith("All is well.\n"), status
        assert "All is well" in page
        assert "Longest wait" not in status + page
        checks = json.loads(self.run("doctor", "--json").text)["checks"]
        assert {one["health"] for one in checks} == {"ok"}, checks
        assert [one["detail"] for one in checks if one["check"] == "mail"] == ["None is late."]
