"""Layouts, locales and brands: chosen for the mail's tenant, and pinned by its enqueue."""

import asyncio
import itertools
from contextlib import nullcontext

import psycopg
import pytest

from sendonce.consumers.mail.templates.process import RenderProcess
from sendonce.consumers.template_cache import TemplateCache
from sendonce.operations.dead_letters import Selection
from sendonce.operations.decision import Decision
from sendonce.operations.replay import decide
from sendonce.operations.templates import versions
from sendonce.operations.templates.files import read_upload
from sendonce.operations.templates.versions import list_templates, push_upload, withdraw_templates
from sendonce.outbox import Email, Notification, enqueue, enqueue_many
from sendonce.store.errors import OperatorError
from tests.template_folders import LAYOUT, SHOP, brand, write

DECISION = Decision("ops", "mended")


def receipt(**changes):
    fields = {"to": "kim@mail.example", "template": "receipt", "data": {"name": "Kim"}}
    return Email(**fields | changes)


@pytest.fixture(scope="module")
def process():
    with RenderProcess() as one:
        yield one


@pytest.fixture
def push(db, tmp_path, process, monkeypatch):
    # One child for all pushes, since its start takes longer than a push.
    monkeypatch.setattr(versions, "render_process", lambda: nullcontext(process))
    numbers = itertools.count()

    def push_files(files, tenant=None):
        folder = write(tmp_path / str(next(numbers)), files)
        return push_upload(db, read_upload([folder]), DECISION, tenant)

    return push_files


@pytest.fixture
def send(db):
    def enqueue_receipt(key, tenant, **changes):
        return str(enqueue(db, key=key, email=receipt(**changes), tenant=tenant).id)

    return enqueue_receipt


def bodies(provider):
    return {mail.notification_id: mail.body for mail in provider.ledger(bodies=True)}


def test_one_layout_three_locales_and_two_brands_give_six_mails(push, send, worker, provider):
    push(SHOP)
    push(brand("acme", "red"), "acme")
    push(brand("bolt", "blue"), "bolt")
    words = {"en-GB": ("Thanks", "Bye"), "de-AT": ("Danke", "Tschüss"), "fr": ("Merci", "Bye")}
    expected = {
        send(locale, tenant, locale=locale, data={"name": "Kim", "brand": {"logo": "x"}}): (
            f"{tenant.title()} <mail@{tenant}.example>",
            f"{thanks}, {tenant.title()}",
            f'<html><img src="{tenant}.png"><h1 class="{color} grey">'
            f"{thanks}, Kim</h1>{bye}</html>",
        )
        for tenant, color in {"acme": "red", "bolt": "blue"}.items()
        for locale, (thanks, bye) in words.items()
    }
    worker.run()

    assert len(provider.ledger()) == 6
    assert {
        mail: (body["from"], body["subject"], body["html"])
        for mail, body in bodies(provider).items()
    } == expected


def test_own_versions_reach_one_tenant_and_no_mail_enqueued_before(
    db, push, send, records, worker, provider
):
    push(SHOP | brand("shop", "black", colors={"head": "", "foot": ""}))
    ends = {send("before", "acme", locale="de"): "Danke, Kim</h1>Tschüss</html>"}
    push({"layouts/footer.html": "Acme's"}, "acme")
    ends[send("own footer", "acme", locale="de")] = "Danke, Kim</h1>Acme's</html>"
    ends[send("own footer", "bolt", locale="de")] = "Danke, Kim</h1>Tschüss</html>"
    push({"layouts/base.html": LAYOUT + "!", "layouts/footer.html": "New"})
    ends[send("new layout", "acme")] = "Thanks, Kim</h1>Acme's</html>!"

    own = {"subject.txt": "Own", "body.html": "Own {{ name }}"}
    push({f"{name}/{path}": own[path] for name in ("receipt", "extra") for path in own}, "acme")
    own_mail = send("own template", "acme", locale="de")
    ends[own_mail] = "Own Kim"
    with pytest.raises(psycopg.DataError, match='"extra" is unknown'):
        send("extra", "bolt", template="extra")
    ends[send("extra", "acme", template="extra")] = "Own Kim"

    withdraw_templates(db, ["Receipt", "layouts/", "extra"], "acme", DECISION)
    shared_mail = send("withdrawn", "acme")
    ends[shared_mail] = "Thanks, Kim</h1>New</html>!"
    assert send("extra", "acme", template="extra") in ends
    push(brand("late", "red", colors={"head": "", "foot": ""}))
    worker.run()

    sent = bodies(provider)
    assert {mail: sent[mail]["html"][-len(end) :] for mail, end in ends.items()} == ends
    assert "late" not in str(sent)
    assert [records.status(one)["template_is_own"] for one in (own_mail, shared_mail)] == [
        True,
        False,
    ]
    assert [one["tenant"] for one in list_templates(db, tenant="acme")] == [None] * 3


def test_a_change_that_would_break_any_tenants_template_stores_nothing(db, push):
    push(SHOP | {"parts/a.html": "A"})
    own = {"news/subject.txt": "News", "news/body.html": '{% include "parts/a.html" %}'}
    push(
        own | {"secret/s.html": "S", "layouts/footer.html": '{% include "secret/s.html" %}'}, "acme"
    )
    db.execute("SELECT sendonce.push_template('broken', 'Hi', '{{', NULL, '', '')")
    stored = db.execute("TABLE sendonce.templates").fetchall()

    german_footer = SHOP | {"layouts/footer.de.html": "{{ nmae }}"}
    layouts = {path: text for path, text in german_footer.items() if path.startswith("layouts")}
    for files, tenant, message in [
        (german_footer, None, "Template receipt, with sample.json in de: .*'nmae' is undefined"),
        (layouts, None, "break the template receipt, with sample.json in de"),
        ({"layouts/footer.html": "Only"}, None, "break the template receipt, .*base.html"),
        ({"parts/b.html": "B"}, None, "break the template news for the tenant acme"),
        ({"layouts/base.html": " "}, "bolt", "layouts/base.html is empty"),
        ({"parts/unused.html": "{% if %}"}, "bolt", "parts/unused.html, line 1"),
        ({"brand.json": '{"colors": null}'}, "bolt", "receipt for the tenant bolt"),
        ({"layouts/footer.html": '{% include "secret/s.html" %}'}, "bolt", "secret/s.html"),
        ({"receipt/subject.txt": "{{ x }}", "receipt/body.txt": "."}, "bolt", "with sample.json"),
        (SHOP | {"receipt/sample.x.json": '{"brand": 1}'}, None, "would hide its `brand`"),
    ]:
        with pytest.raises(OperatorError, match=message):
            push(files, tenant)
    with pytest.raises(OperatorError, match="break the template receipt for the tenant acme"):
        withdraw_templates(db, ["secret"], "acme", DECISION)
    with pytest.raises(OperatorError, match="has no 'receipt' of its own"):
        withdraw_templates(db, ["news", "receipt"], "acme", DECISION)
    assert db.execute("TABLE sendonce.templates").fetchall() == stored


def test_a_replay_takes_a_mended_layout(db, push, send, records, worker, provider):
    unsampled = {path: text for path, text in SHOP.items() if "sample" not in path}
    push(unsampled | {"layouts/footer.de.html": "{{ nmae }}"})
    push(brand("acme", "red"), "acme")
    mail = send("a", "acme", locale="de")
    worker.run()
    assert records.outcome(mail) == ("quarantined", "template_failed")

    def replay(**how):
        return decide(db, "replay", Selection(), DECISION, newest_template=True, **how)

    push(brand("bolt", "blue"), "bolt")
    dry = replay(dry_run=True)
    assert (dry.moved, dry.would_fail_again) == (0, 1)
    assert [one["name"] for one in push(unsampled) if one["created"]] == ["layouts"]
    assert replay(dry_run=True).would_fail_again == 0
    assert replay().moved == 1
    worker.run()
    assert bodies(provider)[mail]["html"].endswith("Danke, Kim</h1>Tschüss</html>")


def test_the_default_sender_and_errors_that_name_their_mail(db, push, send, worker, provider):
    push(SHOP)
    push(brand("acme", "red"), "acme")
    senders = {
        send("default", "acme"): "Acme <mail@acme.example>",
        send("given", "acme", sender="me@shop.example"): "me@shop.example",
    }
    for files in (brand("other", "red"), {"brand.json": "{}"}):
        push(files, "acme")
        repeat = enqueue(db, key="default", email=receipt(), tenant="acme")
        assert (repeat.created, repeat.conflict) == (False, False)

    good = [Notification(key=f"{n}", email=receipt(sender="a@shop.example")) for n in range(99)]
    for odd, message in [
        ({"email": receipt(template="recipt")}, 'email.template "recipt" is unknown'),
        ({"email": receipt(), "tenant": "acme"}, "email.from is required, as the tenant has no"),
        ({"email": good[0].email, "policy": "fast"}, "policy is unknown"),
    ]:
        with pytest.raises(psycopg.DataError, match=rf"{message}.* \(at notifications\[57\]\)"):
            enqueue_many(db, [*good[:57], Notification(key="odd", **odd), *good[57:]])
    worker.run()
    assert {mail: body["from"] for mail, body in bodies(provider).items()} == senders


def test_tenants_with_only_a_brand_share_their_files_and_one_query():
    def rows(pinned_id):
        folder = {"name": "receipt", "samples": {}, "sees_brand": True}
        if pinned_id == 1:
            return [folder | {"kind": "template", "files": {"body.txt": "Hi"}}]
        return [{"kind": "brand", "brand": f'{{"n": {pinned_id}}}'}]

    queries = []

    async def load(ids):
        queries.append(ids)
        return {one: rows(one) for one in ids}

    async def all_sources():
        cache = TemplateCache(load)
        return await asyncio.gather(*(cache.sources([1, None, own]) for own in range(2, 52)))

    found = asyncio.run(all_sources())
    assert [one.brand for one in found] == [f'{{"n": {own}}}' for own in range(2, 52)]
    assert len({id(one.files) for one in found}) == 1
    assert list(map(len, queries)) == [1, 50]
