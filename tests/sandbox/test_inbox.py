import base64
import select
import socket

import httpx
import pytest

from tests.browser import browser, page  # noqa: F401

LOGO = b"""<svg xmlns="http://www.w3.org/2000/svg" width="48" height="48">
<circle cx="24" cy="24" r="24" fill="teal"/><script>console.log("script ran")</script></svg>"""
SUBJECT = "Reçu <script>console.log('script ran')</script>"


@pytest.fixture
def other_host():
    """A port of our own, which notices even a connection that carries no request."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture
def accept(provider):
    def accept(**fields):
        mail = {"from": "Shop <orders@shop.example>", "to": ["kim@mail.example"], "text": "Hi"}
        headers = {"Authorization": f"Bearer {provider.api_key}"}
        reply = httpx.post(
            f"{provider.url}/emails", json=mail | fields, headers=headers, trust_env=False
        )
        return f"{provider.url}/inbox/{reply.raise_for_status().json()['id']}"

    return accept


def attached(filename, content, **fields):
    return {"filename": filename, "content": base64.b64encode(content).decode(), **fields}


def test_mail_is_shown_whole_but_runs_and_loads_nothing(
    provider,
    accept,
    other_host,
    page,  # noqa: F811
):
    other = f"http://127.0.0.1:{other_host.getsockname()[1]}"
    html = f"""
        <meta http-equiv="refresh" content="0; url={other}">
        <link rel="preconnect" href="{other}"><link rel="stylesheet" href="{other}/a.css">
        <style>@import "{other}/b.css"; body {{ background: url({other}/c.png) }}</style>
        <img id="logo" src="cid:logo"><h1>Thank you</h1>
        <script>console.log("script ran")</script><script src="{other}/d.js"></script>
        <img src="{other}/e.png" onerror="console.log('script ran')">
        <iframe src="{other}"></iframe><object data="{other}"></object><video src="{other}"></video>
        <a target="_self" href="javascript:console.log('script ran')">Run</a>
    """
    files = [
        attached("logo.svg", LOGO, content_type="image/svg+xml", content_id="logo"),
        attached("reçu.html", html.encode(), content_type="text/html"),
    ]
    accept(subject="Older")
    url = accept(subject=SUBJECT, text="<b>plain</b>", html=html, attachments=files)
    logged = []
    page.context.on("console", lambda message: logged.append(message.text))

    page.goto(provider.url)
    assert page.locator("li strong").all_inner_texts() == [SUBJECT, "Older"]
    page.get_by_text(SUBJECT).click()
    page.wait_for_url(url)
    assert page.inner_text("pre") == "<b>plain</b>"
    with page.expect_download() as download:
        page.get_by_text("reçu.html").click()
    assert download.value.suggested_filename == "reçu.html"
    assert download.value.path().read_text() == html

    def look_at(mail):
        assert mail.locator("h1").inner_text() == "Thank you"
        assert mail.locator("#logo").bounding_box()["width"] == 48
        mail.get_by_text("Run").click()

    look_at(page.frame_locator("iframe"))
    page.goto(f"{url}/html")
    look_at(page)
    assert page.evaluate("window.origin") == "null"
    assert any("Blocked script execution" in line for line in logged)
    assert "script ran" not in logged
    assert select.select([other_host], [], [], 0)[0] == []


def test_what_is_gone_or_never_was(provider, accept):
    with httpx.Client(trust_env=False) as client:
        assert "No mail yet" in client.get(f"{provider.url}/inbox").text
        provider.configure(max_body_bytes=0)
        url = accept(subject="Large")
        assert "dropped to make room" in client.get(url).text
        assert client.get(f"{url}/files/0").status_code == 404
        assert client.get(f"{provider.url}/inbox/unknown").status_code == 404
