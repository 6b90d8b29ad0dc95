"""Draws the table of speedups as an SVG: a bar for xcc and a mark for each peer, on a scale of doublings."""

from collections.abc import Mapping
from html import escape
from math import ceil, log2

Row = Mapping[str, float]  # a speedup for each build that ran

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 760, 140, 50, 62, 22
_LEAST = 0.5  # anything slower is drawn here
_INK, _GRID, _BAR = "#24292f", "#d0d7de", "#9ecbff"
# Each has its own shape as well as its own colour.
_PEERS = {
    "native": ("clang -O3 -march=native", "#57606a", "M-1 -6h2v12h-2z"),
    "autopar": ("GCC autopar", "#1a7f37", "M0 -5l5 9h-10z"),
    "polly": ("Polly", "#8250df", "M-3.5 -3.5h7v7h-7z"),
    "openmp": ("OpenMP", "#cf222e", "M0 -6l6 6l-6 6l-6 -6z"),
}


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def _mark(peer: str, x: float, y: float) -> str:
    _, colour, shape = _PEERS[peer]
    return f'<path transform="translate({x:.1f} {y:.1f})" d="{shape}" fill="{colour}"/>'


def _bar(left: float, right: float, y: float) -> str:
    return (
        f'<rect x="{min(left, right):.1f}" y="{y - 8:.1f}" width="{abs(right - left):.1f}" height="16" fill="{_BAR}"/>'
    )


def _legend(y: float) -> list[str]:
    x = _LEFT + 70.0
    parts = [_bar(_LEFT, _LEFT + 20, y), _text(_LEFT + 26, y + 4, "xcc")]
    for peer, (name, _, _) in _PEERS.items():
        parts += (_mark(peer, x, y), _text(x + 12, y + 4, name))
        x += 40 + 6.5 * len(name)
    return parts


def draw(rows: Mapping[str, Row], caption: str) -> str:
    """The last row is the summary."""
    doublings = ceil(log2(max(2, *(value for row in rows.values() for value in row.values())) / _LEAST))
    bottom = _TOP + _ROW * len(rows)

    def place(speedup: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - _RIGHT) * log2(max(speedup, _LEAST) / _LEAST) / doublings

    parts = [_text(_LEFT, 22, "Speedup over clang -O2, with the same output", 'font-size="15" font-weight="bold"')]
    parts += _legend(42)
    for tick in (_LEAST * 2**power for power in range(doublings + 1)):
        parts.append(f'<path d="M{place(tick):.1f} {_TOP}V{bottom}" stroke="{_INK if tick == 1 else _GRID}"/>')
        parts.append(_text(place(tick), bottom + 16, f"{tick:g}x", 'text-anchor="middle"'))
    for number, (name, row) in enumerate(rows.items()):
        y, weight = _TOP + _ROW * (number + 0.5), ' font-weight="bold"' * (number == len(rows) - 1)
        parts.append(_text(_LEFT - 12, y + 4, name, f'text-anchor="end"{weight}'))
        if "xcc" in row:
            parts.append(_bar(place(1), place(row["xcc"]), y))
            parts.append(_text(place(max(1, *row.values())) + 10, y + 4, f"{row['xcc']:.1f}x", weight))
        parts += (_mark(peer, place(row[peer]), y) for peer in _PEERS if peer in row)
    parts.append(_text(12, bottom + 38, caption, 'font-size="11"'))
    size = f'width="{_WIDTH}" height="{bottom + 50}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="{_INK}">'
    return "\n".join([head, f'<rect {size} fill="#ffffff"/>', *parts, "</svg>", ""])
