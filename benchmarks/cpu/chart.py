"""An SVG bar chart of each network's speed-up over the best peer, one bar for each run."""

import math
from collections.abc import Sequence
from html import escape

from .layers import BenchError
from .results import Results
from .tables import setting, title, total_speedup

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")  # distinct to colour-blind readers too
WIDTH, LEFT, RIGHT, BAR, GAP, LINE = 760, 120, 50, 14, 10, 20


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def svg(runs: Sequence[Results]) -> str:
    if len(runs) > len(COLOURS):
        raise BenchError(f"a chart holds at most {len(COLOURS)} runs")
    gains = [
        {name: gain for name in run.networks if (gain := total_speedup(run, name, "best"))}
        for run in runs
    ]
    if not all(gains):
        raise BenchError("a chart needs results with both convc and a peer")
    networks = list(dict.fromkeys(name for run in gains for name in run))
    networks.sort(key=lambda name: -gains[0].get(name, 0))
    largest = max(1, *(gain for run in gains for gain in run.values()))
    step = 0.5 if largest <= 4 else math.ceil(largest / 8)
    ticks = math.ceil(largest / step)
    scale = (WIDTH - LEFT - RIGHT) / (ticks * step)
    top, pitch = LINE * (len(runs) + 2), BAR * len(runs) + GAP
    bottom = top + pitch * len(networks)

    heading = "Speed-up of each network over the fastest peer on every layer"
    parts = [text(LEFT, LINE, heading, 'font-size="15" font-weight="bold"')]
    for tick in range(ticks + 1):
        x = LEFT + tick * step * scale
        parts.append(box(x, top, 1, bottom - top, "#ddd"))
        parts.append(text(x, bottom + 16, f"{tick * step:g}", 'text-anchor="middle"'))
    parts.append(box(LEFT + scale, top, 1, bottom - top, "#222"))
    for index, run in enumerate(runs):
        label = f"{setting(run)}; against {', '.join(map(title, run.peers))}"
        parts.append(box(LEFT, LINE * (index + 2) - 10, 10, 10, COLOURS[index]))
        parts.append(text(LEFT + 16, LINE * (index + 2), label))
    for row, name in enumerate(networks):
        y = top + row * pitch + GAP / 2
        parts.append(text(LEFT - 8, y + BAR * len(runs) / 2 + 4, name, 'text-anchor="end"'))
        for index, run_gains in enumerate(gains):
            if gain := run_gains.get(name):
                parts.append(box(LEFT, y + index * BAR, gain * scale, BAR - 1, COLOURS[index]))
                parts.append(text(LEFT + gain * scale + 4, y + index * BAR + 11, f"{gain:.2f}"))
    height = bottom + 28
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
            ' font-family="sans-serif" font-size="12" fill="#222">',
            box(0, 0, WIDTH, height, "#fff"),
            *parts,
            "</svg>\n",
        ]
    )
