"""An SVG chart of each model's speed-up and times, with a panel for each thread count."""

from ..cpu.chart import COLOURS, box, text
from ..cpu.layers import BenchError
from ..cpu.tables import geometric_mean, number
from .results import RIVALS, ModelResult, Results
from .tables import MS, thread_count, title

NAMES, PANEL, LABEL, TOP, PITCH, BAR = 130, 340, 150, 76, 24, 16
BOLD = 'font-weight="bold"'


def panel(models: list[ModelResult], threads: int, left: int, scale: float, tint: str) -> list[str]:
    parts = [text(left, TOP - 10, thread_count(threads), BOLD)]

    def bar(row: int, gain: float, note: str) -> None:
        y, end = TOP + row * PITCH, left + gain * scale
        parts.append(box(left, y + (PITCH - BAR) / 2, gain * scale, BAR, tint))
        x = max(end, left + scale) + 5
        parts.append(text(x, y + BAR, f"{gain:.2f}", BOLD))
        parts.append(text(x + 34, y + BAR, note, 'fill="#666"'))

    for row, model in enumerate(models):
        if gain := model.speedup(threads):
            ours, theirs = model.seconds("convc", threads), model.rival_seconds(threads)
            bar(row, gain, f"{number(ours, MS)} vs {number(theirs, MS)} ms")
    if mean := geometric_mean(model.speedup(threads) for model in models):
        bar(len(models), mean, "")
    return [*parts, box(left + scale, TOP, 1, PITCH * (len(models) + 1), "#222")]


def svg(results: Results) -> str:
    gains = [gain for m in results.models for n in results.threads if (gain := m.speedup(n))]
    if not gains:
        raise BenchError("a chart needs results with both convc and a peer")
    models = sorted(results.models, key=lambda model: -(model.speedup(results.threads[0]) or 0))
    rivals = " and ".join(title(name) for name in RIVALS if name in results.peers)
    heading = f"Speed-up over {'the faster of ' if ' and ' in rivals else ''}{rivals}"
    parts = [
        text(NAMES, 22, heading, f'font-size="15" {BOLD}'),
        text(NAMES, 40, f"Whole models on {results.cpu}. The line marks equal speed."),
    ]
    for row, name in enumerate([*(model.name for model in models), "Geometric mean"]):
        parts.append(text(NAMES - 8, TOP + row * PITCH + BAR, name, 'text-anchor="end"'))
    scale = (PANEL - LABEL) / max(1, *gains)
    for index, threads in enumerate(results.threads):
        colour = COLOURS[index % len(COLOURS)]
        parts += panel(models, threads, NAMES + index * PANEL, scale, colour)
    width = NAMES + PANEL * max(2, len(results.threads))
    height = TOP + PITCH * (len(models) + 1) + 12
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            ' font-family="sans-serif" font-size="12" fill="#222">',
            box(0, 0, width, height, "#fff"),
            *parts,
            "</svg>\n",
        ]
    )
