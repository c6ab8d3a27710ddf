"""Ordinary mail and TLS, through a real SMTP server."""

import email
import email.policy

import pytest

from tests.providers.adapters import send, verdict
from tests.providers.mail import ID, attachment, message
from tests.providers.mailpit import running_mailpit


@pytest.fixture(scope="module")
def mailpit(tmp_path_factory):
    with running_mailpit(tmp_path_factory.mktemp("mailpit")) as server:
        yield server


@pytest.fixture
def arrive(mailpit):
    """Returns the mail as Mailpit parsed it, and its bytes."""

    def deliver(**changes):
        result = send({"kind": "smtp", "url": f"smtp://{mailpit.address}"}, message(**changes))
        assert result.outcome == "accepted", result
        return mailpit.take()

    return deliver


def parse(raw):
    return email.message_from_bytes(raw, policy=email.policy.default)


def addresses(mailboxes):
    return [mailbox["Address"] for mailbox in mailboxes]


@pytest.mark.parametrize(
    ("name", "on_the_wire"),
    [
        ("Northwind, Ltd.", b'"Northwind, Ltd." <a@shop.example>\r\n'),
        ('Sam "Ace" O\'Neil', b'"Sam \\"Ace\\" O\'Neil" <a@shop.example>\r\n'),
        ("Jürgen Müller", b"=?utf-8?b?SsO8cmdlbiBNw7xsbGVy?= <a@shop.example>\r\n"),
        ("注文" * 20, b"=?utf-8?b?"),
    ],
)
def test_display_names(arrive, name, on_the_wire):
    seen, raw = arrive(**{"from": f"{name} <a@shop.example>"})
    assert seen["From"] == {"Name": name, "Address": "a@shop.example"}
    assert b"\r\nFrom: " + on_the_wire in raw


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        (" Kim@Mail.Example ", "Kim@mail.example"),
        ("ana@bücher.example", "ana@xn--bcher-kva.example"),
        ("zoë@shop.example", "zoë@shop.example"),
    ],
)
def test_addresses(arrive, typed, address):
    seen, raw = arrive(to=[typed])
    assert (addresses(seen["To"]), seen["Bcc"]) == ([address], [])
    assert f"\r\nTo: {address}\r\n".encode() in raw


def test_a_repeated_address_gets_one_copy(arrive):
    # Mailpit lists as Bcc whoever is in the envelope and in no header.
    seen, _ = arrive(cc=["ana@mail.example"], bcc=["KIM@mail.example", "bo@mail.example"])
    assert [addresses(seen[field]) for field in ("To", "Cc", "Bcc")] == [
        ["kim@mail.example"],
        ["ana@mail.example"],
        ["bo@mail.example"],
    ]


def test_line_breaks_start_no_header(arrive):
    text = "One\r\nX-Extra: two\n"
    seen, raw = arrive(
        subject=text,
        to=[f"{text} <kim@mail.example>"],
        headers={"X-Note": text},
        attachments=[attachment(text)],
    )
    assert seen["Subject"] == seen["To"][0]["Name"] == "One X-Extra: two"
    assert b"\r\nX-Note: One X-Extra: two\r\n" in raw
    assert b"\nX-Extra" not in raw


def test_scripts_long_lines_and_dots(arrive):
    subject = "🎉 ご注文ありがとうございます שלום " * 3 + "!"
    text = f"{subject}\n.\n..\n.hidden\n{'long ' * 400}\n{'.' * 200}\nend "
    seen, raw = arrive(subject=subject, text=text)
    assert seen["Subject"] == parse(raw)["Subject"] == subject
    assert seen["Text"].replace("\r\n", "\n") == text
    assert raw.isascii()


def test_headers_stay_raw(arrive):
    url = f"<https://shop.example/unsubscribe/{'a' * 120}>"
    _, raw = arrive(headers={"List-Unsubscribe": url})
    assert f"\r\nList-Unsubscribe: {url}\r\n".encode() in raw
    assert f"\r\nMessage-ID: <{ID}@shop.example>\r\n".encode() in raw
    assert parse(raw)["Date"].datetime.tzinfo


@pytest.mark.parametrize("filename", ["Reçu n°12.pdf", "領収書" * 15 + ".pdf", 'a "b"; c.pdf'])
def test_an_inline_logo_and_an_attachment(arrive, filename):
    files = [attachment("logo.png", content_id="logo"), attachment(filename)]
    seen, raw = arrive(html='<img src="cid:logo">', attachments=files)
    assert [part["ContentID"] for part in seen["Inline"]] == ["logo"]
    assert [part["FileName"] for part in seen["Attachments"]] == [filename]
    [file] = parse(raw).iter_attachments()
    assert (file.get_filename(), file.get_content()) == (filename, b"%PDF")
    html, logo = parse(raw).get_body(["related"]).iter_parts()
    assert (html.get_content(), logo["Content-ID"]) == ('<img src="cid:logo">', "<logo>")


def test_a_login_never_goes_to_a_server_without_tls(mailpit):
    result = send({"kind": "smtp", "url": f"smtp://user:password@{mailpit.address}"})
    assert (verdict(result), mailpit.count()) == (("blocked", "tls_unavailable"), 0)


@pytest.mark.parametrize(
    ("scheme", "mode"), [("smtp", "--smtp-require-starttls"), ("smtps", "--smtp-require-tls")]
)
def test_tls_is_verified(tmp_path, certificate_files, scheme, mode):
    certificate, key = certificate_files
    options = [mode, "--smtp-tls-cert", certificate, "--smtp-tls-key", key]
    with running_mailpit(tmp_path, *options, "--smtp-auth-accept-any") as server:
        url = f"{scheme}://user:password@{server.address}"
        unknown_root = {"kind": "smtp", "url": url}
        trusted = unknown_root | {"tls_ca_file": certificate}
        other_name = trusted | {"url": url.replace("127.0.0.1", "localhost")}
        for table in (unknown_root, other_name):
            result = send(table)
            assert verdict(result) == ("transient", "connect_failed")
            assert "CERTIFICATE_VERIFY_FAILED" in result.note
        assert server.count() == 0
        assert send(trusted).outcome == "accepted"
        assert server.take()[0]["Username"] == "user"
