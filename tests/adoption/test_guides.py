"""Each guide's own code ends in a sent mail. The Python ones install into a new environment."""

import shlex
import shutil
from pathlib import Path

from tests.adoption.guides import follow


def sent(provider):
    return sorted((mail.to, mail.subject) for mail in provider.ledger())


def test_django_and_its_password_reset_through_the_stream(pipeline, records, provider):
    pipeline.start_worker()
    script = shlex.quote(str(Path(__file__).with_name("password_reset.py")))
    reset = (
        f"cp {script} mysite\n"
        "python mysite/manage.py shell --command 'import password_reset; password_reset.main()'"
    )
    follow("django", pipeline, then=reset)

    records.wait_for_states(accepted=2)
    assert sent(provider) == [
        (["ana@mail.example"], "Password reset on testserver"),
        (["kim@mail.example"], "Welcome"),
    ]
    for mail in provider.ledger(bodies=True):
        [attempt] = records.details(mail.notification_id, "attempt.started")
        assert attempt["via"] == "stream"
        assert ("http://testserver/reset/" in mail.body["text"]) == (mail.subject != "Welcome")


def test_sqlalchemy(installation, records, provider):
    installation.start_worker()
    assert "created: True\ncreated: False\n" in follow("sqlalchemy", installation)
    records.wait_for_states(accepted=1)
    assert sent(provider) == [(["kim@mail.example"], "Your receipt")]


def test_other_languages(installation, records, provider):
    assert shutil.which("psql"), "This guide needs psql on the PATH."
    installation.start_worker()
    follow("other-languages", installation, URL=installation.start_server().url)
    records.wait_for_states(accepted=2)
    assert [subject for _, subject in sent(provider)] == ["On its way", "Your receipt"]
