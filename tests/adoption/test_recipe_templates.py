"""The examples in docs/how-to/templates.md and docs/reference/template-language.md."""

import re

from sendonce.outbox import Email, enqueue
from tests.adoption.recipes import blocks, read_page, run

HOW_TO, REFERENCE = "docs/how-to/templates.md", "docs/reference/template-language.md"


def test_the_folder(sendonce, app, tmp_path):
    [listing] = blocks(HOW_TO, "text")
    for line in listing.splitlines()[1:]:
        name, content = line.split(maxsplit=1)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
    sendonce.push_folder(tmp_path)

    enqueue(app, key="receipt", email=run(*blocks(HOW_TO), Email=Email).email)

    [mail] = sendonce.deliver()
    assert (mail.sender.address, mail.subject) == ("orders@shop.example", "Bestellung 7")


def test_the_table_of_formats(sendonce, app):
    rows = re.findall(r"^\| `(\{\{.*)` \| (.*) \| (.*) \|$", read_page(REFERENCE), re.MULTILINE)
    sources, english, german = zip(*rows, strict=True)
    sendonce.push_template("formats", subject="Hi", text=" / ".join(sources).replace("\\|", "|"))

    for locale, promised in (("en", english), ("de", german)):
        email = Email(sender="a@b.example", to="c@d.example", template="formats", locale=locale)
        enqueue(app, key=locale, email=email)
        [mail] = sendonce.deliver()
        # Some of the spaces are non-breaking.
        assert mail.text.split() == " / ".join(promised).split()


def test_the_shape_of_data_from_sql(sendonce, app):
    sendonce.push_template("invoice", subject="{{ due.year }}", text="{{ sums | join(' ') }}")
    app.execute(*blocks(REFERENCE, "sql"))
    [mail] = sendonce.deliver()
    assert (mail.subject, mail.text) == ("2030", "Subtotal Tax")
