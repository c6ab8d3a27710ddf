"""Templated mail: rendered once, on the version that it was enqueued with."""

import pytest

from sendonce.consumers.mail.message import Unsendable
from sendonce.consumers.mail.templates.template import Template
from sendonce.operations.dead_letters import Selection
from sendonce.operations.decision import Decision
from sendonce.operations.replay import decide
from sendonce.operations.templates.versions import push_templates
from tests.templating import receipt

DECISION = Decision("ops", "fixed the template")


def templated(**data):
    return {"subject": None, "text": None, "template": "Receipt", "data": data}


@pytest.fixture
def push(db):
    def push_receipt(text, **parts):
        push_templates(db, {"receipt": {"subject": "Receipt", "text": text, **parts}}, DECISION)

    return push_receipt


@pytest.fixture
def replay(db):
    return lambda **how: decide(db, "replay", Selection(), DECISION, newest_template=True, **how)


def texts(provider):
    return {mail.notification_id: mail.body["text"] for mail in provider.ledger(bodies=True)}


def test_html_is_escaped_and_data_stays_data(push, records, worker, provider):
    push("{{ name }} {{ order.items }}", subject="For {{ name }}\n", html="<b>{{ name }}</b>")
    mail = records.enqueue(email=templated(name="<i>&{{ 7 }}\nBcc: x", order={"items": 10**30}))
    worker.run()

    [row] = provider.ledger(bodies=True)
    assert row.subject == "For <i>&{{ 7 }} Bcc: x"
    assert row.body["html"] == "<b>&lt;i&gt;&amp;{{ 7 }}\nBcc: x</b>"
    assert row.body["text"] == f"<i>&{{{{ 7 }}}}\nBcc: x {10**30}"
    assert records.outcome(mail) == ("accepted", None)
    assert records.details(mail, "message.accepted")[0]["template_version"] == 1
    assert "Bcc" not in str(records.timeline(mail))


def test_what_cannot_be_rendered_is_quarantined_unsent(push, records, worker, sent):
    sources = [
        "{{ missing }}",
        "{% if missing %}x{% endif %}",
        "{{ nothing }}",
        "{{ order.items }}",
        "{{ name.__class__.__mro__ }}",
        "{{ order.clear() or '' }}",
        "{{ name * count }}",
        "{% for _ in range(count) %}{% endfor %}",
        "{% for _ in range(9999) %}{{ name * 999 }}{% endfor %}",
    ]
    mails = []
    for source in sources:
        push(source)
        email = templated(name="Kim", nothing=None, order={}, count=10**12)
        mails.append(records.enqueue(source, email))
    worker.run()

    for mail in mails:
        assert records.outcome(mail) == ("quarantined", "template_failed")
        assert records.events(mail) == ["message.accepted", "message.closed"]
    assert sent() == []


def test_a_large_rendering_counts_against_a_workers_memory(push, records, worker, provider, sent):
    push("{{ 'x' * count }}")
    provider.inject("server_error")
    mail = records.enqueue(email=templated(count=1_000_000))
    worker.run()
    assert records.attempt_outcomes(mail) == ["unknown"]

    records.advance_clock(minutes=1)
    assert worker.claim(free_bytes=0) == []
    worker.run()
    assert sent() == [mail]


@pytest.mark.parametrize("source", ["{{ a ", "{{ a|odd }}", "{% include 'footer' %}"])
def test_a_source_that_can_never_render_is_refused(source):
    with pytest.raises(Unsendable):
        Template(receipt(text=source))


def test_a_new_version_changes_neither_queued_mail_nor_a_retry(push, records, worker, provider):
    push("old {{ [1, 2, 3, 4, 5, 6, 7, 8, 9]|random }}{{ range(9999)|random }}")
    provider.inject("server_error")
    retried = records.enqueue("retried", templated())
    worker.run()
    queued = records.enqueue("queued", templated())
    push("new")
    later = records.enqueue("later", templated())
    records.pass_time(worker, steps=1, minutes=1)

    assert records.states() == {"accepted": 3}
    words = {mail: text[:3] for mail, text in texts(provider).items()}
    assert words == {retried: "old", queued: "old", later: "new"}
    first, second = [one.digest for one in provider.requests() if one.idempotency_key == retried]
    assert first == second
    assert records.attempt_outcomes(retried) == ["unknown", "accepted"]


def test_a_broken_template_is_fixed_and_its_mail_replayed(push, replay, records, worker, provider):
    push("Dear {{ nmae }}")
    good = records.enqueue_many(3, email=templated(name="Kim"))
    nameless = records.enqueue("nameless", templated())
    started = records.enqueue("started", templated(nmae="Lee"))
    records.enqueue("withdrawn", templated(name="Kim"))
    provider.inject("invalid")
    worker.run()
    assert records.states() == {"quarantined": 6}
    records.cancel("withdrawn")
    assert replay(dry_run=True).would_fail_again == 4

    push("Dear {{ name }}")
    dry = replay(dry_run=True)
    assert (dry.done, dry.moved, dry.cannot_move, dry.would_fail_again) == (5, 4, 1, 1)
    assert dry.first_failure == "receipt/body.txt, line 1: 'name' is undefined"
    assert records.states() == {"quarantined": 6}
    assert records.status(good[0])["template_version"] == 1

    assert replay().moved == 4
    worker.run()
    assert texts(provider) == {**dict.fromkeys(good, "Dear Kim"), started: "Dear Lee"}
    assert records.states() == {"accepted": 4, "quarantined": 1, "cancelled": 1}
    assert records.outcome(nameless) == ("quarantined", "template_failed")
    assert records.events(good[0])[2:5] == ["template.moved", "message.replayed", "attempt.started"]
    assert records.details(good[0], "template.moved") == [
        {"template": "receipt", "from_version": 1, "to_version": 2, **vars(DECISION)}
    ]
    assert records.details(started, "template.moved") == []
