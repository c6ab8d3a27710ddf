"""Reads the manual's code, and runs it in the test's own process."""

import re
import textwrap
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def read_page(path, section=None):
    text = (ROOT / path).read_text(encoding="utf-8")
    return text.split(f"\n## {section}\n")[1].partition("\n## ")[0] if section else text


def all_blocks(text):
    return [(language, textwrap.dedent(code)) for language, code in _BLOCK.findall(text)]


def blocks(path, language="python", section=None):
    """The page's code blocks in this language, in order."""
    return [code for its, code in all_blocks(read_page(path, section)) if its == language]


def file_name(code):
    """A block that is a whole file names it in its first line."""
    return code.partition("\n")[0].removeprefix("# ")


def run(*code, **given):
    """Runs the blocks as one module, which starts with the names that the page takes as given."""
    module = ModuleType("recipe")
    vars(module).update(given)
    for block in code:
        exec(compile(block, "<recipe>", "exec"), vars(module))
    return module
