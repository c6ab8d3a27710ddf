import shlex
import subprocess
import sys

from tests.adoption.recipes import blocks

PAGE = "docs/how-to/resend-sdk.md"


def test_the_sdk_needs_only_two_variables(installation, db):
    [command], [code] = blocks(PAGE, "sh"), blocks(PAGE)
    token = installation.run(*shlex.split(command.replace("\\\n", ""))[1:]).stdout.strip()
    variables = {"RESEND_API_KEY": token, "RESEND_API_URL": installation.start_server().url}

    printed = subprocess.check_output([sys.executable, "-c", code * 2], env=variables, text=True)

    assert printed.split() == ["scheduled", "scheduled"]
    local_time = "to_char(send_at AT TIME ZONE 'America/New_York', 'HH24:MI') AS at"
    stored = db.execute(f"SELECT tenant, {local_time} FROM sendonce.status").fetchall()
    assert stored == [{"tenant": "default", "at": "09:00"}]
