"""A staging installation mails only the addresses that it is told to."""


def test_mail_with_any_other_recipient_fails_unsent(make_worker, records, sent):
    worker = make_worker(allowed_recipients=["Kim@Mail.Example", "@shop.example"])
    allowed = records.enqueue("allowed", {"cc": "Lee <LEE@Shop.example>"})
    others = ["lee@mail.example", "lee@a.shop.example", "lee@bücher.example"]
    refused = [records.enqueue(other, {"bcc": other}) for other in others]
    worker.run()

    assert sent() == [allowed]
    for mail in refused:
        assert records.outcome(mail) == ("failed", "recipient_not_allowed")
        assert records.events(mail)[-1] == "message.closed"
        assert not records.status(mail)["in_doubt"]


def test_an_empty_list_allows_nobody(make_worker, records, sent):
    records.enqueue()
    make_worker(allowed_recipients=[]).run()
    assert (records.states(), sent()) == ({"failed": 1}, [])
