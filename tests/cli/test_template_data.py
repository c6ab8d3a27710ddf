from pathlib import Path

from tests.delivery.test_template_data import AS_JSON, RECEIPT, RENDERED
from tests.records import EMAIL


def test_the_preview_is_what_is_sent(cli, installation, records, provider):
    Path("receipt").mkdir()
    Path("receipt/subject.txt").write_text("Receipt")
    Path("receipt/body.txt").write_text(RECEIPT)
    cli.run("template", "push", "receipt")
    assert cli.report("template", "preview", "receipt", "--data", AS_JSON)["text"] == RENDERED

    send = ("send", "--from", EMAIL["from"], "--to", "kim@mail.example", "--template", "receipt")
    mail = cli.report(*send, "--data", AS_JSON)["id"]
    installation.start_worker(recovery_seconds=0.01)
    records.wait_for(mail, "accepted")
    assert [row.body["text"] for row in provider.ledger(bodies=True)] == [RENDERED]
