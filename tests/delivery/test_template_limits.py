"""No template and no data takes a child process past its limits of time and memory."""

import json
import subprocess
import sys

import pytest

from sendonce.consumers.mail.templates.limits import Limits
from sendonce.consumers.mail.templates.process import Job, RenderProcess
from sendonce.operations.decision import Decision
from sendonce.operations.templates.versions import list_templates, preview, push_templates
from sendonce.store.errors import OperatorError
from tests.templating import receipt

# To urlize all of the comment would come close to the limit of memory as well.
DATA = {"name": "Kim", "rows": list(range(2000)), "count": 10**9, "comment": "." * 60_000 + "a."}
TIME = "it takes more than 0.3 s of CPU time to render"
MEMORY = "it needs more than 20 MB of memory"


def job(source, data=DATA):
    return Job(receipt(html=source), json.dumps(data))


def growing(start, step):
    loop = "{% for a in rows %}{% set n.s = " + step + " %}{% endfor %}"
    return "{% set n = namespace(s=" + start + ") %}" + loop


@pytest.fixture(scope="module")
def process():
    with RenderProcess(Limits(compile_seconds=0.3, render_seconds=0.3, megabytes=20)) as process:
        yield process


@pytest.mark.parametrize(
    ("source", "note"),
    [
        ("{{ comment[-20000:]|urlize }}", TIME),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", TIME),
        ("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n else '' }}{% endmacro %}{{ f(60) }}", TIME),
        ("{{ 7 ** count }}", TIME),
        (growing("3", "n.s * n.s"), TIME),
        # One comparison, in which Python never looks for a signal.
        (
            "{% set n = namespace(a=[], b=[]) %}{% for _ in range(60) %}"
            "{% set n.a = [n.a, n.a] %}{% set n.b = [n.b, n.b] %}{% endfor %}{{ n.a == n.b }}",
            TIME,
        ),
        (growing("'x'", "n.s ~ n.s"), MEMORY),
        (growing("[1]", "n.s + n.s"), MEMORY),
        ("{% set s %}{% for a in rows %}{{ comment ~ a }}{% endfor %}{% endset %}", MEMORY),
        ("{{ name * count }}", MEMORY),
        ("{{ name|center(width=count)|length }}", MEMORY),
        ("{{ 'x'|center(1000000000)|length }}", MEMORY),
        ("{{ '%*s'|format(count, name) }}", MEMORY),
        ("{{ comment|replace('.', comment) }}", MEMORY),
    ],
    ids=lambda text: text[:60],
)
def test_a_runaway_fails_by_name_and_the_next_mail_renders(process, source, note):
    assert process.render(job(source)).note == note
    assert process.render(job("{{ name }}")).result()["html"] == "Kim"


def test_a_death_in_a_group_belongs_to_the_job_that_caused_it(process):
    jobs, renderings = [job("a"), job("{{ comment[-20000:]|urlize }}"), job("b")], []
    while len(renderings) < len(jobs):
        renderings += process.render_some(jobs[len(renderings) :])
    assert [rendering.note for rendering in renderings] == ["", TIME, ""]


def test_kept_templates_leave_room_for_the_next(process):
    for number in range(150):
        assert process.render(job(f"{number}{'x' * 200_000}", {})).note == ""


def test_memory_is_watched_where_the_kernel_sets_no_limit():
    program = """if True:
        import sys
        from sendonce.consumers.mail.templates.limits import Guard, OutOfMemory
        sys.platform = sys.platform.replace("linux", "freebsd")
        try:
            Guard(megabytes=20).run(30, lambda: [b"x" * 10**6 for _ in range(200)])
        except OutOfMemory:
            print("stopped")
    """
    # Through a shell that forks, or Linux would hand on this process's peak.
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", program]
    assert subprocess.check_output(command, text=True) == "stopped\n"


def test_push_and_preview_have_the_limits_of_a_worker(db):
    with pytest.raises(OperatorError, match="it needs more than 64 MB of memory"):
        preview(receipt(text="{{ name * count }}"), DATA)
    sources = {"subject": "Hi", "text": "{{ a.b|e }}" * 80_000}
    with pytest.raises(OperatorError, match=r"3 s of CPU time to compile|64 MB of memory"):
        push_templates(db, {"huge": sources}, Decision("ops"))
    assert list_templates(db) == []


def test_a_long_statement_is_within_the_limits():
    source = """
        {% macro money(amount) %}{{ '%.2f'|format(amount) }}{% endmacro %}
        {% set sum = namespace(so_far=0) %}
        {% for row in rows|sort(attribute='name') %}
          {% set sum.so_far = sum.so_far + row.price %}
          <tr><td>{{ loop.index ~ '/' ~ rows|length }}</td><td>{{ row.name|title }}</td>
          <td>{{ money(row.price) }}</td><td>{{ row.get('note') or '' }}</td></tr>
        {% endfor %}{{ money(sum.so_far) }}"""
    rows = [{"name": f"item {number}", "price": 2} for number in range(10_000)]
    assert preview(receipt(html=source), {"rows": rows})["html"].endswith("20000.00")
