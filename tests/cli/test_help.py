import pytest

from sendonce.cli.main import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_explains_itself_without_settings(bare_cli, command):
    assert command in bare_cli.run("--help")
    assert f"Usage: sendonce {command}" in bare_cli.run(command, "--help")


@pytest.mark.parametrize("group", ["dlq", "tenant"])
def test_a_group_alone_lists_its_commands(bare_cli, group):
    assert "Commands: " in bare_cli.refusal(group)


def test_a_mistyped_command_gets_a_suggestion(bare_cli):
    assert "Did you mean 'status'?" in bare_cli.refusal("stauts")
