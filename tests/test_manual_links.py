"""Every link within the manual, and every mention of one of its pages, leads somewhere."""

import re
import subprocess
from functools import cache
from typing import get_args
from urllib.parse import unquote

from sendonce.sandbox.provider.options import Kind
from tests.adoption.recipes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")]
CODE_BLOCK = re.compile(r"^ *```.*?^ *```$", re.DOTALL | re.MULTILINE)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)\s]+)\)")
# Not the end of a URL. Braces hold a provider's name.
MENTION = re.compile(r"(?<![\w/.])docs/(?:[\w/-]|\{[\w.]+\})+\.\w+(?:#[\w-]+)?")


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


@cache
def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, folder, page=None):
    path, _, anchor = unquote(link).partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_links_between_pages():
    links = [(page, link) for page in PAGES for link in RELATIVE_LINK.findall(prose(page))]
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page, link in links
        if not resolves(link, page.parent, page)
    ]
    assert links
    assert not broken, "\n".join(broken)


def test_pages_named_in_code_alerts_and_manifests():
    search = ["git", "grep", "--null", "-I", "docs/", "--", ":!*.md"]
    found = subprocess.check_output(search, cwd=ROOT, encoding="utf-8")
    mentions = {
        (file, re.sub(r"\{.*\}", kind, mention))
        for file, line in re.findall(r"(.*)\0(.*)", found)
        for mention in MENTION.findall(line)
        for kind in get_args(Kind)
    }
    broken = [f"{file}: {link}" for file, link in sorted(mentions) if not resolves(link, ROOT)]
    assert mentions
    assert not broken, "\n".join(broken)
