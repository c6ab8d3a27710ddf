"""Folders of templates as people keep them, through the commands."""

import webbrowser
from pathlib import Path

import pytest

from sendonce.operations.templates.files import read_upload
from sendonce.store.errors import OperatorError
from tests.template_folders import SHOP, brand, write


def test_push_list_preview_send_and_withdraw_for_a_tenant(cli, db, monkeypatch):
    write("mail", SHOP | {"receipt/sample.long.json": '{"name": "Samantha"}'})
    write("acme", brand("acme", "red") | {"layouts/footer.html": "Acme's"})
    cli.run("template", "push", "mail")
    preview = ("template", "preview", "--part", "html", "--locale", "DE_at")
    local = cli.run(*preview, "receipt", "--folder", "acme", "--tenant", "acme")
    assert "No tenant named 'acme'" in cli.run("template", "push", "acme", "--tenant", "acme")

    assert cli.run(*preview, "receipt", "--tenant", "acme") == local
    assert local.endswith('acme.png"><h1 class="red grey">Danke, Sam</h1>Acme\'s</html>\n')
    beside = cli.run(*preview, "--folder", "mail/receipt", "--sample", "long")
    assert beside.endswith('shop.png"><h1 class="black grey">Danke, Samantha</h1>Tschüss</html>\n')
    listed = cli.report("template", "list", "--tenant", "acme")
    assert [(one["name"], one["tenant"]) for one in listed] == [
        ("receipt", None),
        ("layouts", None),
        ("layouts", "acme"),
        ("brand.json", None),
        ("brand.json", "acme"),
    ]

    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    assert "6 mails" in cli.run(
        "template", "preview", "--tenant", "acme", "--browser", "--out", "o"
    )
    assert opened == [Path("o/index.html").resolve().as_uri()]

    send = ("send", "--to", "kim@mail.example", "--template", "receipt", "--tenant", "acme")
    cli.run(*send, "--locale", "de_at", "--time-zone", "europe/vienna")
    [email] = [row["email"] for row in db.execute("SELECT email FROM sendonce.contents")]
    assert [email[name] for name in ("from", "locale", "time_zone")] == [
        "Acme <mail@acme.example>",
        "de-AT",
        "Europe/Vienna",
    ]
    cli.run("template", "withdraw", "brand.json", "--tenant", "acme")
    assert "no default sender" in cli.refusal(*send)
    assert "withdrawn" in cli.run("template", "list", "--tenant", "acme", "--all")


def test_how_files_are_saved_and_named_makes_no_difference(tmp_path):
    shouting = {path.upper(): text + "\n  \n" for path, text in SHOP.items()}
    clutter = {".git/HEAD": "", "README.txt": "", "RECEIPT/body.mjml": "", "RECEIPT/logo.png": ""}
    saved = write(tmp_path / "saved", shouting | clutter, "utf-8-sig", "\r\n")
    assert read_upload([saved]) == read_upload([write(tmp_path / "clean", SHOP)])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"brand.json": " \n"}, "brand.json is not usable JSON: it is empty"),
        ({"brand.json": '{"a": 1, "a": 2}'}, "has the name 'a' twice"),
        ({"brand.json": '{"from": "Shop"}'}, "is not a valid address"),
        ({"brand.json": f'{{"a": "{"x" * 70_000}"}}'}, "larger than 64 kB"),
        ({"brand.de.json": "{}"}, "Brand values go in one file"),
        ({"receipt/brand.json": "{}"}, "Put it beside the folders"),
        ({"receipt/samples.json": "{}"}, "Name it sample.json"),
        ({"receipt/sample.json": "[]"}, "it is not an object"),
        ({"layouts/sample.json": "{}"}, "has sample data, but no subject"),
        ({"images/logo.png": ""}, "no part such as a layout"),
    ],
)
def test_no_file_is_passed_over_in_silence(tmp_path, files, message):
    with pytest.raises(OperatorError, match=message):
        read_upload([write(tmp_path, SHOP | files)])
