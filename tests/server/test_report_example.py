"""The manual's example, against a real server and worker."""

import base64
import json
import re

import pytest

from tests.adoption.guides import Terminal, filled_in
from tests.adoption.recipes import blocks, read_page
from tests.delivery.test_access import SECRET, application  # noqa: F401

MANUAL = "docs/reference/http.md"
REPORT = b"%PDF-1.7\r\n" + bytes(range(256)) * 4000


@pytest.fixture
def start_worker(installation, application, provider):  # noqa: F811
    url = application.settings()["url"]
    yield lambda: installation.start_worker(access__url=url, access__secret=SECRET)
    installation.processes[-1].kill()


def test_the_confidential_report(server, api, start_worker, records, provider, tmp_path):
    [script] = blocks(MANUAL, "sh", "Send a confidential report")
    (tmp_path / "report.pdf").write_bytes(REPORT)
    token = api.headers["authorization"].removeprefix("Bearer ")
    terminal = Terminal(tmp_path, TOKEN=token)

    def run():
        return json.loads(terminal.run(filled_in(script, {"http://127.0.0.1:8000": server.url})))

    withdrawn = api.submit("withdrawn").json()["id"]
    assert api.post(f"/v1/notifications/{withdrawn}/cancel").status_code == 202
    report = run()["id"]
    start_worker()
    records.wait_for_states(accepted=1, cancelled=1)

    status = api.get(f"/v1/notifications/{run()['id']}").json()
    sentence = read_page(MANUAL).partition("timeline reads")[2].partition("\n\n")[0]
    promised = re.findall(r"`(.*?)`", sentence)
    assert (status["id"], status["state"]) == (report, "accepted")
    assert [event["event"] for event in status["timeline"]] == promised
    assert not re.search("kim|quarterly|report.pdf|user", json.dumps(status))
    [mail] = provider.ledger(bodies=True)
    assert base64.b64decode(mail.body["attachments"][0]["content"]) == REPORT
    assert records.events(withdrawn) == ["message.accepted", "message.closed"]
