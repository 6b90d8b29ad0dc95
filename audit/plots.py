"""The plots of the HTML audit, as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from xcc.audit.measured import Point
from xcc.audit.wording import duration

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # distinct to the colour-blind too
_ROW, _LABELS, _BARS = 24, 250, 280  # pixels
_LEFT, _TOP, _WIDTH, _HEIGHT = 62, 10, 340, 150


def time_bars(rows: Sequence[tuple[str, str, str, float, str]]) -> str:
    """Each row has a label, the anchor that it links to, a class, its seconds and a remark."""
    longest = max(seconds for _, _, _, seconds, _ in rows) or 1.0
    parts = []
    for at, (label, anchor, kind, seconds, remark) in enumerate(rows):
        top, length = at * _ROW, max(_BARS * seconds / longest, 1.0)
        parts.append(
            f'<a href="#{anchor}"><text x="{_LABELS - 8}" y="{top + 16}" text-anchor="end">{escape(label[-34:])}</text>'
            f'<rect class="{kind}" x="{_LABELS}" y="{top + 4}" width="{length:.1f}" height="{_ROW - 8}"/>'
            f'<text x="{_LABELS + length + 8:.1f}" y="{top + 16}">{duration(seconds)}, {escape(remark)}</text></a>'
        )
    return _picture('id="times" aria-label="Time by loop"', 1120, len(rows) * _ROW, parts)


def throughput_curves(curves: Mapping[str, Sequence[Point]]) -> str:
    """Iterations a second by the size of a tile, on logarithmic axes. A dashed line leaves the copies out."""
    lines = [
        (worker, colour, dashed, points)
        for (worker, curve), colour in zip(curves.items(), _COLOURS * len(curves), strict=False)
        for dashed in (False, True)[: 1 + any(point.transfer_seconds > 0 for point in curve)]
        if (points := _logarithms(curve, with_copies=not dashed))
    ]
    if not lines:
        return ""
    axes = [_decades([point[axis] for *_, points in lines for point in points]) for axis in (0, 1)]

    def x(value: float) -> float:
        return _LEFT + _WIDTH * (value - axes[0][0]) / (axes[0][-1] - axes[0][0])

    def y(value: float) -> float:
        return _TOP + _HEIGHT * (axes[1][-1] - value) / (axes[1][-1] - axes[1][0])

    bottom, right = _TOP + _HEIGHT, _LEFT + _WIDTH
    parts = [f'<text x="{(_LEFT + right) / 2}" y="{bottom + 34}" text-anchor="middle">iterations in a tile</text>']
    upright = f"translate(12 {_TOP + _HEIGHT / 2}) rotate(-90)"
    parts.append(f'<text transform="{upright}" text-anchor="middle">iterations a second</text>')
    for power in axes[0][:: 1 + len(axes[0]) // 8]:
        parts.append(f'<path class="grid" d="M{x(power):.1f} {_TOP}V{bottom}"/>')
        parts.append(f'<text x="{x(power):.1f}" y="{bottom + 16}" text-anchor="middle">1e{power}</text>')
    for power in axes[1][:: 1 + len(axes[1]) // 8]:
        parts.append(f'<path class="grid" d="M{_LEFT} {y(power):.1f}H{right}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(power) + 4:.1f}" text-anchor="end">1e{power}</text>')
    for at, (worker, colour, dashed, points) in enumerate(lines):
        style = f'fill="none" stroke="{colour}" stroke-width="2"' + ' stroke-dasharray="4 3"' * dashed
        parts.append(
            f'<polyline {style} points="{" ".join(f"{x(size):.1f},{y(rate):.1f}" for size, rate in points)}"/>'
        )
        parts += (f'<circle fill="{colour}" r="2.5" cx="{x(size):.1f}" cy="{y(rate):.1f}"/>' for size, rate in points)
        top = _TOP + 8 + 18 * at
        parts.append(f'<path {style} d="M{right + 14} {top}h22"/>')
        parts.append(f'<text x="{right + 42}" y="{top + 4}">{escape(worker)}{", without copies" * dashed}</text>')
    height = max(bottom + 42, 18 * len(lines) + 20)
    return _picture('aria-label="Throughput by tile size"', 640, height, parts)


def _picture(attributes: str, width: int, height: int, parts: Sequence[str]) -> str:
    return f'<svg {attributes} role="img" width="{width}" height="{height}">{"".join(parts)}</svg>'


def _logarithms(curve: Sequence[Point], *, with_copies: bool) -> list[tuple[float, float]]:
    timed = ((point.iterations, point.compute_seconds + point.transfer_seconds * with_copies) for point in curve)
    return [
        (math.log10(size), math.log10(size) - math.log10(time))
        for size, time in timed
        if size > 0 and 0 < time < math.inf
    ]


def _decades(values: Sequence[float]) -> range:
    return range(math.floor(min(values)), math.floor(max(values)) + 2)
