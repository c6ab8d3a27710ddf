from pathlib import Path

import pytest

from sendonce.cli.settings import load_settings
from sendonce.sandbox.stack.processes import free_port

SECRET = "hunter2"
SAMPLE = f"""\
database_url = "postgresql://shop:{SECRET}@127.0.0.1:{free_port()}/shop"
namespace = "shop"

[providers.main]
api_key = "re_{SECRET}"
base_url = "http://127.0.0.1:{free_port()}"
"""

pytestmark = pytest.mark.usefixtures("bare_cli")


def save(text):
    Path("sendonce.toml").write_bytes(text.encode())


def test_a_missing_key_names_the_file_and_the_variable(bare_cli):
    message = bare_cli.refusal("status")
    assert "namespace is missing. Add it to sendonce.toml, or set SENDONCE_NAMESPACE" in message


@pytest.mark.parametrize(
    ("right", "wrong", "advice"),
    [
        ("api_key", "apikey", "providers.main.apikey is not a setting. Did you mean api_key?"),
        ("postgresql:", "mysql:", "database_url: write it as postgresql://"),
        ('"re_', '"re ', "providers.main.api_key: must be the provider's key"),
        ('"re_', "re_", "not valid TOML: Invalid value (at line 5"),
        ("http://", f"http://me:{SECRET}@", "providers.main.base_url: must be a URL"),
        ("api_key", "lease_seconds = 9\napi_key", "lease_seconds is in the wrong table"),
        ("namespace", "lease_seconds = 2\nnamespace", "lease_seconds must exceed providers.main"),
        ("[providers", f'[kafka]\nsasl_password = "{SECRET}"\n[providers', "kafka.brokers is miss"),
    ],
)
def test_an_error_names_the_key_and_the_fix_but_no_secret(bare_cli, right, wrong, advice):
    save(SAMPLE.replace(right, wrong))
    message = bare_cli.refusal("status")
    assert advice in message
    assert SECRET not in message


@pytest.mark.parametrize("password", [SECRET, f"{SECRET}%zz", f"a {SECRET}"])
def test_a_database_that_cannot_be_used_is_reported_without_its_password(bare_cli, password):
    save(SAMPLE.replace(f":{SECRET}@", f":{password}@"))
    message = bare_cli.refusal("status")
    assert message.startswith(("Error: Cannot connect to the database", "Error: The database URL"))
    assert "\\t" not in message
    assert SECRET not in message


def test_variables_win_and_leave_the_rest_of_a_table(monkeypatch):
    save(SAMPLE)
    from_file = load_settings().providers["main"]
    monkeypatch.setenv("SENDONCE_NAMESPACE", "Staging ")
    monkeypatch.setenv("SENDONCE_PROVIDERS__MAIN__API_KEY", "re_rotated\n")

    settings = load_settings()
    assert settings.namespace == "staging"
    assert settings.providers["main"].api_key.get_secret_value() == "re_rotated"
    assert settings.providers["main"].base_url == from_file.base_url


def test_a_file_saved_on_windows_means_the_same():
    save(SAMPLE)
    plain = load_settings()
    save("\ufeff" + SAMPLE.replace("\n", "\r\n"))
    assert load_settings() == plain


def test_a_named_file_must_exist(bare_cli, monkeypatch):
    save(SAMPLE)
    monkeypatch.setenv("SENDONCE_CONFIG", "staging.toml")
    assert "Cannot read staging.toml" in bare_cli.refusal("status")


def test_toml_that_was_pasted_says_what_came_with_it(bare_cli, tmp_path):
    mistakes = {
        'namespace = "shop"\ndatabase_url =\u00a0"secret"': "no-break or invisible space",
        '```toml\nnamespace = "shop"\n```': "Remove the lines with ```",
        "# \u00a0\nnamespace = \u201csecret\u201d": "straight quotes",
        "a = " + "[" * 5000: "nested too deeply",
    }
    for text, cause in mistakes.items():
        (tmp_path / "sendonce.toml").write_text(text, encoding="utf-8")
        message = bare_cli.refusal("status")
        assert cause in message
        assert "secret" not in message
