"""python -m sendonce.sandbox.welcome: prints where the compose stack is, and a way in."""

import os
import subprocess

from .installation import SENDONCE

_TOKEN_NAME = "compose"


def directions(provider_url: str, server_url: str, token: str) -> str:
    return f"Inbox    {provider_url}/inbox\nConsole  {server_url}/console\nToken    {token}"


def main() -> None:
    server_url = os.environ["WELCOME_SERVER_URL"]
    if os.environ.get("WELCOME_LIVE"):
        print(f"Console  {server_url}/console")
        print("This stack sends real mail, so no token is written to its logs. Make your own:")
        print("docker compose exec server sendonce token create YOUR-NAME --operator")
        return

    # A token cannot be shown twice, so each start replaces the last one, if there is one.
    subprocess.run([*SENDONCE, "token", "revoke", _TOKEN_NAME], capture_output=True)
    create = [*SENDONCE, "token", "create", _TOKEN_NAME, "--operator"]
    token = subprocess.check_output(create, text=True).strip()
    print(directions(os.environ["WELCOME_PROVIDER_URL"], server_url, token))


if __name__ == "__main__":
    main()
