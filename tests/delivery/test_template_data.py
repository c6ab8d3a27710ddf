"""Data keeps its numbers, dates and order on the way through Postgres, as `preview` shows."""

import json
from datetime import UTC, date, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_jsonable_python

from sendonce.consumers.mail.templates.template import Template
from sendonce.operations.decision import Decision
from sendonce.operations.templates.versions import push_templates
from sendonce.outbox import Email, enqueue
from sendonce.outbox.data import write_data
from tests.outbox.mail import enqueue_sql
from tests.records import EMAIL
from tests.templating import receipt

TEMPLATED = {"from": EMAIL["from"], "to": EMAIL["to"], "template": "receipt"}
RECEIPT = "{{ count * price }}{% for name, sum in sums.items() %} {{ name }}={{ sum }}{% endfor %}"
AS_JSON = '{"count": 2, "price": 19.90, "sums": {"Subtotal": 39.80, "Tax": 1e1, "Total": 49.80}}'
RENDERED = "39.80 Subtotal=39.80 Tax=10 Total=49.80"

values = st.recursive(
    st.one_of(
        st.none(),
        st.booleans(),
        st.integers(),
        st.floats(allow_nan=False, allow_infinity=False),
        st.decimals(allow_nan=False, allow_infinity=False),
        st.dates(),
        st.times(),
        st.datetimes(timezones=st.sampled_from([None, UTC, timezone(timedelta(hours=-3.5))])),
        st.timedeltas(timedelta(days=-9999), timedelta(days=9999)),
        st.sampled_from(["decimal", "date", "19.90", "2030-01-31", '"\\u0000 1"', "é"]),
    ),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abé", max_size=2), inner),
    max_leaves=8,
)


@pytest.fixture
def push(db):
    def push_receipt(text):
        sources = {"subject": "Receipt", "text": text}
        push_templates(db, {"receipt": sources}, Decision("ops"))
        return sources

    return push_receipt


def texts(provider):
    return [mail.body["text"] for mail in provider.ledger(bodies=True)]


def test_python_data_is_sent_with_its_types_and_order(push, db, worker, provider):
    push(RECEIPT + " {{ due.strftime('%d.%m.') }}")
    sums = {"Subtotal": Decimal("39.80"), "Tax": 10, "Total": Decimal("49.80")}
    data = {"count": 2, "price": Decimal("19.90"), "sums": sums, "due": date(2030, 1, 31)}
    email = Email.from_document(TEMPLATED | {"data": data})
    enqueue(db, key="python", email=email)
    enqueue(db, key="copy", email=email.model_copy(update={"cc": "lee@mail.example"}))
    enqueue_sql(db, "document", email.to_document())
    worker.run()
    assert texts(provider) == [f"{RENDERED} 31.01."] * 3


def test_sql_data_is_exact_and_has_an_order_by_a_list_or_a_shape(push, db, worker, provider):
    def enqueue_text(key, members):
        email = f"{json.dumps(TEMPLATED)[:-1]}, {members}}}"
        db.execute("SELECT sendonce.enqueue(%s, %s::jsonb)", [key, email])

    push(RECEIPT)
    shape = json.dumps(json.dumps({"sums": dict.fromkeys(["Subtotal", "Tax", "Total"])}))
    enqueue_text("shape", f'"data": {AS_JSON}, "data_shape": {shape}')
    push(RECEIPT.replace(".items()", ""))
    pairs = '[["Subtotal", 39.80], ["Tax", 10], ["Total", 49.80]]'
    enqueue_text("list", f'"data": {{"count": 2, "price": 19.90, "sums": {pairs}}}')
    worker.run()
    assert texts(provider) == [RENDERED] * 2


def test_a_shape_that_does_not_fit_sends_nothing(push, db, records, worker, sent):
    push("{{ a }}")
    for shape in ("{", '{"a": "date"}', '{"a": "2.5"}', '{"b": "decimal"}', '{"a": [null]}'):
        document = TEMPLATED | {"data": {"a": 1.5, "b": "1e999999999"}, "data_shape": shape}
        with pytest.raises(ValueError, match="data_shape"):
            Email.from_document(document)
        enqueue_sql(db, shape, document)
    worker.run()
    assert (records.states(), sent()) == ({"quarantined": 5}, [])


def test_any_data_renders_as_in_the_preview_and_repeats_its_plain_json(push, db):
    sources = push("{{ value|tojson }} {{ value|tojson if 'null' in value|tojson else value }}")
    template = Template(receipt(**sources))

    @settings(max_examples=100)
    @given(values)
    def agree(value):
        email = Email.from_document(TEMPLATED | {"data": {"value": value}})
        with db.transaction(force_rollback=True):
            mail = enqueue(db, key="k", email=email).id
            [row] = db.execute(
                "SELECT data FROM sendonce.contents_of(sendonce.refs_of(%s))", [[mail]]
            )
            assert template.render(row["data"]) == template.render(write_data(email.data))

            plain = TEMPLATED | {"data": {"value": to_jsonable_python(value)}}
            assert enqueue_sql(db, "k", plain)["conflict"] is False
        assert repr(Email.from_document(email.to_document()).to_document()) == repr(
            email.to_document()
        )

    agree()


def test_a_stored_version_with_minified_css_is_sent_whole(db, records, worker, provider):
    css = "@media print{#hero{top:0}} Total"
    db.execute("SELECT sendonce.push_template('receipt', 'Hi', %s, NULL, '', '')", [css + "{# #}"])
    enqueue_sql(db, email=TEMPLATED)
    worker.run()
    assert texts(provider) == [css]
