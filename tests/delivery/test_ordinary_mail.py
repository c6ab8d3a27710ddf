"""Mail as people write it, from an enqueue in SQL to the provider's ledger."""

import base64
from email.utils import getaddresses

import pytest


@pytest.fixture
def deliver(worker, records, provider):
    def body_at_the_provider(email, **options):
        records.enqueue_many(1, email=email, **options)
        worker.run()
        [accepted] = provider.ledger(bodies=True)
        return accepted.body

    return body_at_the_provider


def test_names_and_addresses(deliver):
    body = deliver(
        {
            "from": "Northwind, Ltd. <a@shop.example>",
            "to": " ana@bücher.example ",
            "bcc": ["Ana@Bücher.Example"],
        }
    )
    assert getaddresses([body["from"]]) == [("Northwind, Ltd.", "a@shop.example")]
    assert body["to"] == ["ana@xn--bcher-kva.example"]
    assert not body.get("bcc")


def test_text_and_files_arrive_intact_and_labels_stay_behind(deliver):
    text = "🎉 注文 שלום\n.\n" + "x" * 1200
    content = base64.b64encode(bytes(range(256))).decode()
    files = [
        {"filename": "Reçu n°12.pdf", "content": content},
        {"filename": "logo.png", "content": content, "content_id": "logo"},
    ]
    email = {"subject": "Your\nreceipt 🎉\r\n", "text": text, "attachments": files}
    body = deliver(email, prefix="order:42", tenant="kim@shop.example")

    assert (body["subject"], body["text"]) == ("Your receipt 🎉", text)
    for given, arrived in zip(files, body["attachments"], strict=True):
        assert given.items() <= arrived.items()
    assert "order:42" not in str(body)
    assert "kim@shop.example" not in str(body)


def test_identical_content_under_two_keys_goes_out_twice(worker, records, sent):
    mails = records.enqueue_many(2)
    worker.run()
    assert sent() == sorted(mails)


@pytest.mark.parametrize("to", ["kim@mail,example", "a@shop.example, b@shop.example"])
def test_a_mistyped_recipient_rolls_nothing_back(worker, records, provider, db, to):
    db.execute("CREATE TABLE orders (paid boolean)")
    with db.transaction():
        db.execute("INSERT INTO orders VALUES (true)")
        mail = records.enqueue(email={"to": [to]})
    worker.run()

    assert db.execute("SELECT paid FROM orders").fetchall() == [{"paid": True}]
    assert records.outcome(mail) == ("quarantined", "invalid_recipient")
    assert (provider.requests(), records.count_in_doubt()) == ([], 0)
