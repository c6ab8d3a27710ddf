"""Tells the braces of CSS from Jinja's. Minified, `@media print{#ad{…}}` would open a comment."""

import re

import jinja2

_BRACES_ADVICE = (
    "If this brace belongs to CSS or to the text, put a space after it, "
    "or put that part between {% raw %} and {% endraw %}"
)

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TAG_OR_COMMENT_START = re.compile(
    r"\{%[-+]?\s*raw\s*-?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}"
    rf"|\{{\{{(?:{_STRING}|(?!\}}\}}).)*+"
    rf"|\{{%(?:{_STRING}|(?!%\}}).)*+"
    r"|\{#",
    re.DOTALL,
)
_SPACED_COMMENT = re.compile(r"\{#[-+]?\s")
# The selector may hold placeholders.
_RULE_FOR_AN_ID = re.compile(r"\{#(?=[-\w\\{])(?:\{\{[^{}%#]*\}\}|[^{}<])++\{(?!#[-+]?\s)")
_LIKE_CSS = re.compile(r"\{\{[{%#]|\{\{\s*[-\w.#]+\s*[:{]|\{%(?!-?\s)|\{#(?![-+]?\s)")


def with_css_as_text(source: str) -> str:
    """The source, with the same lines, in which each `{#` that begins a CSS rule is plain text."""
    pieces, copied, place = [], 0, 0
    while found := _TAG_OR_COMMENT_START.search(source, place):
        start, place = found.span()
        if found[0] != "{#":
            continue
        end = source.find("#}", place)
        if end >= 0 and (_SPACED_COMMENT.match(source, start) or _is_whole(source[place:end])):
            place = end + 2
        elif _RULE_FOR_AN_ID.match(source, start):
            pieces += [source[copied:start], "{{ '{' }}#"]
            copied = place
        else:
            problem = "has no end" if end < 0 else "would hide all up to the end of a later one"
            raise jinja2.TemplateSyntaxError(
                f"{{# begins a comment, which {problem}", source.count("\n", 0, start) + 1
            )
    return "".join(pieces) + source[copied:]


def advice_on_braces(source: str, line: int) -> str:
    """What to add to a syntax error on this line."""
    text = "".join(source.split("\n")[line - 1 : line])
    return f". {_BRACES_ADVICE}" if _LIKE_CSS.search(text) else ""


def _is_whole(comment: str) -> bool:
    """Whether the `#}` after this text is its own, and not that of a comment begun inside it."""
    if "{#" not in comment:
        return True
    depth = 0
    for brace in re.finditer("[{}]", comment):
        depth += 1 if brace[0] == "{" else -1
        if depth < 0:
            return False
    return depth == 0
