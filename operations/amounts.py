"""Numbers of things and lengths of time, as people read them."""

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spoken(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    for unit, length in _UNITS:
        if seconds >= 2 * length or (seconds >= length and seconds % length == 0):
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{round(max(seconds, 0), 1):g} s"
