"""Headless Chromium. Import both fixtures, `browser` and `page`, where a test needs a page."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

# Without these, Chromium calls its maker's servers at every start.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


# Playwright keeps an event loop running in this thread, which would break later `asyncio.run`s.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "The browser tests need `chromium` on PATH."
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_FLAGS) as chromium,
    ):
        yield chromium


@pytest.fixture
def page(browser):
    """A page with no cookies."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(15_000)
        yield context.new_page()
