"""Damages valid JSON, headers and bytes in the ways that tend to break a parser."""

import json
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

KIM = "kim@mail.example"
_TIMES = int(os.environ.get("FUZZ_TIMES", 1))


def examples(count):
    """`FUZZ_TIMES=20 ./dev test tests/fuzz` tries twenty times as many."""
    return settings(max_examples=count * _TIMES, suppress_health_check=[HealthCheck.too_slow])


class Raw(bytes):
    """JSON that Python would not write."""

    def __repr__(self):
        return f"Raw({self[:20]!r}, {len(self)} bytes)"


class AsText(dict):
    """An object that travels as a text of JSON, as in an envelope of SNS."""


def nested(depth):
    return Raw(b"[" * depth + b"]" * depth)


DAMAGED_TEXTS = ("cut \ud83d", "\udc00", Raw(b'"caf\xe9"'), "a\0b", "\\ud83d", "\\\ud83d")
_TEXTS = (
    *DAMAGED_TEXTS,
    *("", " ", "0", "..", "²", "x" * 3000, "a\r\nb: c", "\x1b[2J", "'%s{0}\\", "🙂"),
    *(KIM, f"Kim <{KIM}", f"{KIM}, lee@mail.example", '"@', "@", "k\0@mail.example", "k@[::1%\0]"),
    *("k@xn--.\u200d", "=?utf-7?q?+2AA-?= <k@mail.example>", f"inactive addresses: k\0@a, {KIM}"),
)
_NUMBERS = (0, 1, -1, 1.5, 2**63, -(10**30), 1e308, Raw(b"1e999"), Raw(b"NaN"), Raw(b"9" * 5000))
_DATES = (
    *("0001-01-01T00:00:00+23:59", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z"),
    *("9999-12-31T23:59:59-23:59", "2030-02-30T09:00:00Z", "2030-01-31", "2030-01-31T09:00:60Z"),
    *("2030-01-31T09:00:00+00:00:01.5", "in 99999999999 weeks", "today at 99:99 UTC", 253402300800),
)
_SHAPES = (None, True, False, [], {}, [None], [[]], [{}], {"": {}}, {"\ud83d": 1}, nested(300))
ODD_VALUES = (*_SHAPES, *_NUMBERS, *_TEXTS, *_DATES)
# The first is within what orjson reads, and too deep for `str` on Python 3.11.
TOO_DEEP = (nested(1010), nested(5000))

_ODD_KEYS = ("extra", "", "\0", "\ud83d", KIM)
_ODD_BYTES = (b"", b"\0", b"\xff", b"\xef\xbb\xbf", b'"', b"\\", b"[", b"}", b"\r\n", b"9" * 30)
_ODD_HEADERS = (
    *("", "0", "-1", "1e9", "nan", "9" * 5000, "²", "caf\xe9", "a b", KIM, ".", "#:", "Basic \xe9"),
    *("Fri, 31 Dec 9999 23:59:59 -2359", "Mon, 01 Jan 0001 00:00:00 +9999", "1 Jan 99 : GMT"),
    *("Fri, 99 Jan 2021 00:00:30 GMT", f"Fri, 01 Jan {'9' * 30} 00:00 GMT", ", , , , ,"),
)


def written(value):
    match value:
        case Raw():
            return bytes(value)
        case AsText():
            return written(written(dict(value)).decode(errors="replace"))
        case dict():
            members = (written(name) + b":" + written(one) for name, one in value.items())
            return b"{" + b",".join(members) + b"}"
        case list():
            return b"[" + b",".join(map(written, value)) + b"]"
        case _:
            return json.dumps(value).encode()


@st.composite
def mutated(draw, sample, values=ODD_VALUES + TOO_DEEP):
    """The sample with up to three values replaced, removed, repeated or added."""
    for _ in range(draw(st.integers(1, 3))):
        path = draw(st.sampled_from([*_paths(sample)]))
        sample = _changed(draw, sample, path, st.sampled_from(values))
    return sample


@st.composite
def garbled(draw, content):
    """The bytes with a stretch of them replaced, or cut short."""
    start = draw(st.integers(0, len(content)))
    end = start + draw(st.sampled_from([0, 1, 5, len(content)]))
    return content[:start] + draw(st.sampled_from(_ODD_BYTES)) + content[end:]


def bodies(sample):
    """Mostly JSON of the wrong shape, and now and then no JSON."""
    wrong_shape = mutated(sample).map(written)
    return st.integers(0, 5).flatmap(
        lambda pick: garbled(written(sample)) if pick == 5 else wrong_shape
    )


def odd_headers(*names):
    return st.dictionaries(st.sampled_from(names), st.sampled_from(_ODD_HEADERS), max_size=2)


def _paths(value):
    """The root comes last, as Hypothesis favours the first."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from ((key, *path) for path in _paths(value[key]))
    yield ()


def _changed(draw, value, path, odd):
    if not path:
        return draw(odd)
    key, *rest = path
    copy = type(value)(value)
    change = "replace" if rest else draw(st.sampled_from(["replace"] * 3 + ["remove", "add"]))
    if change == "replace":
        copy[key] = _changed(draw, value[key], rest, odd)
    elif change == "remove":
        del copy[key]
    elif isinstance(copy, list):
        copy.insert(key, value[key])
    else:
        copy[draw(st.sampled_from(_ODD_KEYS))] = draw(odd)
    return copy
