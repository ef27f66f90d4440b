"""An SVG bar chart of each network's speed-up over the best peer, one bar for each run."""

import statistics
from collections.abc import Sequence
from html import escape

from ..command import BenchError
from .results import BEST, OWN, Results
from .tables import number

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")  # distinct to colour-blind readers too
WIDTH, LEFT, RIGHT, BAR, GAP, LINE = 760, 130, 150, 14, 10, 20
MEAN = "Geometric mean"


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def svg(runs: Sequence[Results]) -> str:
    gains = [
        {name: gain for name, entries in run.networks.items() if (gain := run.speedup(entries))}
        for run in runs
    ]
    if not all(gains):
        raise BenchError("a chart needs results with both convc and a peer")
    names = dict.fromkeys(name for run_gains in gains for name in run_gains)
    rows = [*sorted(names, key=lambda name: -gains[0].get(name, 0)), MEAN]
    scale = (WIDTH - LEFT - RIGHT) / max(1, *(max(run_gains.values()) for run_gains in gains))
    top, pitch = LINE * (len(runs) + 3), BAR * len(runs) + GAP
    height = top + pitch * len(rows) + GAP
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        box(0, 0, WIDTH, height, "#fff"),
        text(LEFT, LINE, "Speed-up over the fastest peer", 'font-size="15" font-weight="bold"'),
        text(LEFT, 2 * LINE, f"{runs[0].machine}. The line marks equal speed."),
    ]
    for row, name in enumerate(rows):
        parts.append(text(LEFT - 8, top + (row + 0.5) * pitch + 4, name, 'text-anchor="end"'))
    for index, (run, run_gains) in enumerate(zip(runs, gains, strict=True)):
        colour, y = COLOURS[index % len(COLOURS)], LINE * (index + 3)
        parts.append(box(LEFT, y - 10, 10, 10, colour))
        parts.append(text(LEFT + 16, y, f"{run.title}; against {', '.join(run.rivals)}"))
        for name, gain in (
            run_gains | {MEAN: statistics.geometric_mean(run_gains.values())}
        ).items():
            x, y = LEFT + max(gain, 1) * scale + 5, top + rows.index(name) * pitch + index * BAR + 5
            parts.append(box(LEFT, y, gain * scale, BAR - 1, colour))
            parts.append(text(x, y + 11, f"{gain:.2f}", 'font-weight="bold"'))
            if entries := run.networks.get(name):
                ours, theirs = (number(run.total(entries, each), 1e3) for each in (OWN, BEST))
                parts.append(text(x + 34, y + 11, f"{ours} vs {theirs} ms", 'fill="#666"'))
    return "\n".join([*parts, box(LEFT + scale, top, 1, pitch * len(rows), "#222"), "</svg>\n"])
