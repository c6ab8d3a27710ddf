"""Draws the throughput chart of docs/performance.md."""

from html import escape

_WIDTH, _LABELS, _BARS, _ROW = 720, 190, 460, 30


def bar_chart(rates: dict[str, float]) -> str:
    """An SVG of mails a second, the fastest first, with sendonce's bars in colour."""
    height = _ROW * len(rates) + 50
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"'
        ' font-family="sans-serif" font-size="14" fill="#1f2933">',
        f'<rect width="{_WIDTH}" height="{height}" fill="white"/>',
        f'<text x="{_LABELS}" y="24" font-weight="bold">Mails a second</text>',
    ]
    for row, (name, rate) in enumerate(sorted(rates.items(), key=lambda item: -item[1])):
        top, length = 40 + row * _ROW, round(_BARS * rate / max(rates.values()))
        colour = "#2563eb" if name.startswith("sendonce") else "#9aa5b1"
        lines += [
            f'<text x="{_LABELS - 10}" y="{top + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{length}" height="20" fill="{colour}"/>',
            f'<text x="{_LABELS + length + 8}" y="{top + 15}">{rate:,.0f}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
