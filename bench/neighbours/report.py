"""The targets, and the table."""

import math

from .figures import Figures

LEAST_SHARE = 0.8
MOST_URGENT_SECONDS = 2
MOST_MEGABYTES = 512


def _line(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


_COLUMNS = (
    "Case",
    "Rate",
    "Sent / fair",
    "Share",
    "Urgent p99",
    "Of",
    "How it ended",
    "Peak MB",
    "Lost",
    "Doubled",
    "Missed",
)
HEAD = f"{_line(*_COLUMNS)}\n{'|---' * len(_COLUMNS)}|"


def misses(figures: Figures) -> list[str]:
    targets = {
        "share": figures.share >= LEAST_SHARE,
        "urgent": figures.urgent_p99 <= MOST_URGENT_SECONDS,
        "ending": all(finding.holds for finding in figures.findings),
        "memory": figures.peak_megabytes < MOST_MEGABYTES,
        "once": figures.lost == figures.doubled == 0,
    }
    return [name for name, is_met in targets.items() if not is_met]


def row(case: str, rate: int, figures: Figures) -> str:
    endings = (one.text if one.holds else f"**{one.text}**" for one in figures.findings)
    p99 = figures.urgent_p99
    return _line(
        f"`{case}`",
        f"{rate:,}",
        f"{figures.sent:,} / {figures.fair:,.0f}",
        f"{figures.share:.1%}",
        f"{p99:.2f} s" if math.isfinite(p99) else f"over {MOST_URGENT_SECONDS} s",
        figures.urgent_count,
        "; ".join(endings),
        f"{figures.peak_megabytes:.0f}",
        figures.lost,
        figures.doubled,
        ", ".join(misses(figures)),
    )
