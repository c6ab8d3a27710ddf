"""A rendering ends within its steps, and no null reaches a reader as "None"."""

import json

import pytest

from sendonce.consumers.mail.message import Unsendable
from sendonce.consumers.mail.templates.template import Template

DATA = {
    "name": "Kim",
    "nothing": None,
    "names": ["Kim", None],
    "people": [{"name": None}],
    "order": {"note": None},
    "rows": list(range(20_000)),
    "count": 10**9,
}


def render(source, part="text", data=DATA):
    return Template({"subject": "Hi", part: source}).render(json.dumps(data))[part]


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% for a in rows %}{% for b in rows if b < 0 %}{% endfor %}{% endfor %}",
        "{% for a in rows %}{% if rows|sum %}{% endif %}{% endfor %}",
        "{% for a in rows %}{% if -1 in rows %}{% endif %}{% endfor %}",
        "{% for a in rows %}{% if -1 is in rows %}{% endif %}{% endfor %}",
        "{% for a in rows %}{% if rows.count(a) %}{% endif %}{% endfor %}",
        "{% for a in rows %}{% if rows[1:] %}{% endif %}{% endfor %}",
        "{{ rows|select('in', rows)|list|length }}",
        "{% for a in rows recursive %}{{ loop(rows) if loop.depth < 5 else '' }}{% endfor %}",
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n else '' }}{% endmacro %}{{ f(60) }}",
        "{% set n = namespace(s='x') %}{% for a in rows %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{% set n = namespace(s=[1]) %}{% for a in rows %}{% set n.s = n.s + n.s %}{% endfor %}",
        "{% set n = namespace(s=3) %}{% for a in rows %}{% set n.s = n.s * n.s %}{% endfor %}",
        "{% set s %}{% for a in rows %}" + "x" * 100_000 + "{% endfor %}{% endset %}",
        "{% for a in rows %}{% if ('a b ' * 500)|wordwrap %}{% endif %}{% endfor %}",
        "{{ names|slice(count)|list|length }}",
        "{{ name|center(width=count)|length }}",
        "{{ name.ljust(count)|length }}",
        "{{ []|slice(1000000000)|list|length }}",
    ],
    ids=lambda source: source[:90],
)
def test_a_rendering_that_would_not_end_fails(source):
    with pytest.raises(Unsendable) as failure:
        render(source)
    assert failure.value.reason == "template_failed"
    assert "1,000,000 steps" in failure.value.note or "too large" in failure.value.note


def test_a_long_statement_is_well_within_the_limit_every_time():
    source = """
        {% macro money(amount) %}{{ '%.2f'|format(amount) }}{% endmacro %}
        {% set sum = namespace(so_far=0) %}
        {% for row in rows|sort(attribute='name') %}
          {% set sum.so_far = sum.so_far + row.price %}
          <tr><td>{{ loop.index ~ '/' ~ rows|length }}</td><td>{{ row.name|title }}</td>
          <td>{{ money(row.price) }}</td><td>{{ row.get('note') or '' }}</td></tr>
        {% endfor %}{{ money(sum.so_far) }}"""
    template = Template({"subject": "Hi", "html": source})
    rows = [{"name": f"item {number}", "price": 2} for number in range(10_000)]
    for _ in range(2):
        assert template.render(json.dumps({"rows": rows}))["html"].endswith("20000.00")


@pytest.mark.parametrize("part", ["text", "html"])
@pytest.mark.parametrize(
    "expression",
    [
        "nothing",
        "nothing|upper",
        "nothing|e",
        "nothing|default('friend')|title",
        "'Dear ' ~ nothing",
        "'%s' % nothing",
        "'%(note)s' % order",
        "'%s'|format(nothing)",
        "'{}'.format(nothing)",
        "name|replace('K', nothing)",
        "names",
        "names|join(', ')",
        "names|map('upper')|first ~ names|map('upper')|list|last",
        "people|join(attribute='name')",
        "order|urlencode",
        "order.get('absent')|upper",
        "[order.get('absent')]|join",
        "'Dear ' ~ order.get('absent')",
        "greet()",
    ],
)
def test_a_null_is_never_printed(expression, part):
    macro = "{% macro greet(who=none) %}{{ 'Dear ' ~ who }}{% endmacro %}"
    with pytest.raises(Unsendable) as failure:
        render(macro + "{{ " + expression + " }}", part)
    assert "a value is null" in failure.value.note


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("nothing or 'friend'", "friend"),
        ("nothing|default('friend', true)", "friend"),
        ("[nothing is none, nothing == none, nothing is sameas none]|join", "TrueTrueTrue"),
        ("[name is none, nothing != none, nothing is undefined]|join", "FalseFalseFalse"),
        ("none in names and order.get('absent') is none", "True"),
        ("names|reject('none')|join ~ names|select|join", "KimKim"),
        ("order|tojson", '{"note": null}'),
        ("nothing|int", "0"),
        ("'a b c'.split(none, 1)|last", "b c"),
        ("'None'|upper", "NONE"),
    ],
)
def test_a_null_can_still_be_tested_and_replaced(expression, text):
    assert render("{{ " + expression + " }}") == text
