import pytest


@pytest.mark.parametrize(("command", "name"), [("tenant", "acme"), ("policy", "bulk")])
def test_a_route_is_checked_listed_and_cleared(cli, monkeypatch, provider, command, name):
    for key, value in {"KIND": "resend", "API_KEY": "re_b", "BASE_URL": provider.url}.items():
        monkeypatch.setenv(f"SENDONCE_PROVIDERS__BACKUP__{key}", value)

    def route():
        return {row["name"]: row["route"] for row in cli.report(command, "list")}[name]

    assert "backup,main" in cli.run(command, "set", name, "--route", " Backup, main,")
    assert "No provider is named 'bakup'" in cli.refusal(command, "set", name, "--route", "bakup")
    for unclear in ("main,MAIN", " "):
        assert "each provider once" in cli.refusal(command, "set", name, "--route", unclear)
    assert route() == ["backup", "main"]
    cli.run(command, "set", name, "--route", "Default")
    assert route() is None
