"""Results as Markdown. A speed-up is the other's time over convc's, so above 1 convc is faster."""

import csv
import io
import math
import statistics
from collections.abc import Callable, Mapping, Sequence

from .results import BASELINE, BEST, OWN, Entry, Results, Timing, ratio

Row = Mapping[str, str | float | None]  # by column; a float is a ratio
Groups = Mapping[str, Sequence[Entry]]

VARIATIONS = {
    "direct": "Direct over default",
    "f16": "F16 over default",
    "fast": "Fast over default",
    "reproducible": "Reproducible over default",
    "nchw": "NCHW over NHWC",
    "run-time": "Run-time over fixed sizes",
    "pixels": "Per pixel, at 10 times the pixels",
    "threads": "Over twice the threads",
}


def table(heading: str, rows: Mapping[str, Row], digits: int = 2) -> str:
    """Leaves out columns that hold nothing, and is empty if all are such."""

    def text(cell: str | float | None) -> str:
        return f"{cell:.{digits}f}" if isinstance(cell, float) else "n/a" if cell is None else cell

    named = dict.fromkeys(column for row in rows.values() for column in row)
    columns = [column for column in named if any(row.get(column) for row in rows.values())]
    body = ([name, *(text(row.get(column)) for column in columns)] for name, row in rows.items())
    cells = [[cell.replace("|", "\\|") for cell in row] for row in (["", *columns], *body)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    lines = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"**{heading}**\n\n{grid}" if columns else ""


def summary(rows: Mapping[str, Row], suffix: str = "") -> dict[str, Row]:
    """The mean and the least of each column of ratios."""

    def reduced(reduce: Callable[[list[float]], float], column: str) -> str | float:
        ratios = [cell for row in rows.values() if isinstance(cell := row.get(column), float)]
        return reduce(ratios) if ratios else ""

    columns = [column for row in rows.values() for column in row]
    return {
        f"Geometric mean{suffix}": {c: reduced(statistics.geometric_mean, c) for c in columns},
        f"Least{suffix}": {column: reduced(min, column) for column in columns},
    }


def number(value: float | None, scale: float = 1) -> str | None:
    """Three significant digits, or a whole count."""
    if value is None or isinstance(value, int) or not 0 < value < math.inf:
        return None if value is None else str(value)
    return f"{value * scale:.{max(0, 2 - math.floor(math.log10(value * scale)))}f}"


def each_entry(results: Results) -> Groups:
    return {name: [entry] for name, entry in results.entries().items()}


def preamble(results: Results) -> str:
    peak = f" F32 FMA peak: {number(results.fma_peak, 1e-9)} GFLOP/s a core."
    lines = [f"{results.machine}.{peak * bool(results.fma_peak)}", ""]
    for name, version in results.peers.items():
        lines.append(f"- {name}: {version}.")
        if overhead := number(results.overheads.get(name), 1e6):
            lines[-1] += f" {overhead} µs of call overhead subtracted."
        timings = [entry.timings.get(name) for entry in results.entries().values()]
        if missing := timings.count(None):
            lines[-1] += f" It has no time on {missing} of {len(timings)} (n/a)."
        if wrong := sum(not timing.right for timing in timings if timing):
            lines[-1] += f" Wrong on {wrong} of {len(timings)}, and there never the best peer."
    return "\n".join(lines).strip()


def times(results: Results, groups: Groups, *, per_layer: bool = False) -> str:
    libraries = [*results.sides[: None if per_layer else 1], *results.peers]
    libraries += [BEST] if len(results.rivals) > 1 else []
    rows: dict[str, Row] = {}
    for name, entries in groups.items():
        # A layer's own row counts it once.
        scale = 1e6 / entries[0].repeat if per_layer else 1e3
        rate = ratio(sum(e.flops * e.repeat for e in entries), results.total(entries, OWN))
        share = ratio(rate, results.fma_peak * results.threads)
        own = entries[0].timings.get(OWN) if per_layer else None
        rows[name] = {
            "Algorithm": own.variant if own else None,
            **{library: number(results.total(entries, library), scale) for library in libraries},
            "Speed-up": results.speedup(entries),
            "Of peak": f"{share:.0%}" if share else None,
            "TFLOP/s": None if share else number(rate, 1e-12),
        }
    heading = "Each layer in µs" if per_layer else "Times in ms"
    if results.rivals and results.sides:
        heading += f", with convc against the best of {', '.join(results.rivals)}"
        rows |= summary(rows)
    return table(f"{heading}: {results.title}", rows)


def speedups(results: Results, side: str) -> str:
    def rows_of(groups: Groups) -> dict[str, Row]:
        others = [*results.peers, *([BEST] if len(results.rivals) > 1 else [])]
        return {
            name: {other: results.speedup(entries, other, side) for other in others}
            for name, entries in groups.items()
        }

    rows = rows_of(results.networks)
    rows |= summary(rows)
    if not results.whole:
        rows |= summary(rows_of(each_entry(results)), " over layers")
    return table(f"Speed-up of {side if side == OWN else f'convc ({side})'} over each peer", rows)


def losses(results: Results) -> str:
    lost = []
    for name, entry in results.entries().items():
        if (peer := results.best_peer(entry)) and (gain := results.speedup([entry]) or 1) < 1:
            ours, theirs = (number(entry.timings[each].seconds, 1e6) for each in (OWN, peer))
            lost.append((gain, name, {"convc µs": ours, "Peer µs": theirs, "Peer": peer}))
    rows: dict[str, Row] = {name: {**row, "Speed-up": gain} for gain, name, row in sorted(lost)}
    return table("Where convc loses", rows)


def over_baseline(results: Results) -> str:
    """A round times both builds within moments, so its ratio is free of the machine's drift."""
    rows: dict[str, Row] = {}
    for name, entry in results.entries().items():
        ours, theirs = entry.timings.get(OWN), entry.timings.get(BASELINE)
        if ours and theirs:
            ratios = [old / new for old, new in zip(theirs.rounds, ours.rounds, strict=True)]
            low, middle, high = statistics.quantiles(ratios, method="inclusive")
            rows[name] = {
                "convc µs": number(ours.seconds, 1e6),
                "Baseline µs": number(theirs.seconds, 1e6),
                "Speed-up": middle,
                "Middle half of the rounds": f"{low:.3f} to {high:.3f}",
            }
    return table("Speed-up over the baseline, as the median of rounds", rows | summary(rows), 3)


def variation_cost(entries: Sequence[Entry], side: str) -> float | None:
    base = "run-time" if side == "pixels" else OWN
    varied = plain = 0.0
    for entry in entries:
        one, other = entry.timings.get(side), entry.timings.get(base)
        if not (one and other):
            return None
        varied += entry.repeat * one.seconds * math.prod(other.input) / math.prod(one.input)
        plain += entry.repeat * other.seconds
    return plain / varied if side == "threads" else varied / plain


def variations(results: Results) -> str:
    rows: dict[str, Row] = {
        name: {meaning: variation_cost(entries, side) for side, meaning in VARIATIONS.items()}
        for name, entries in results.networks.items()
    }
    return table("convc against convc: ratios of total time", rows | summary(rows))


def workspaces(results: Results) -> str:
    rows: dict[str, Row] = {
        name: {
            "Bytes": str(small.workspace),
            "At 10 times the pixels": str(large.workspace),
            "Growth": ratio(large.workspace, small.workspace),
            "Growth of the width": large.input[2] / small.input[2],
        }
        for name, entry in results.entries().items()
        if (small := entry.timings.get("run-time")) and (large := entry.timings.get("pixels"))
    }
    return table("Workspace with run-time sizes", rows)


def error_text(timing: Timing | None) -> str:
    return "n/a" if timing is None else f"{timing.error:.3g}{'' if timing.right else ' (wrong)'}"


def details(results: Results) -> list[str]:
    """The errors, and the figures that were noted beside the times."""
    entries = results.entries()
    errors = {
        name: {library: error_text(timing) for library, timing in entry.timings.items()}
        for name, entry in entries.items()
    }
    tables: dict[str, dict[str, Row]] = {}
    for name, entry in entries.items():
        for heading, figures in entry.figures.items():
            tables.setdefault(heading, {})[name] = {c: number(x) for c, x in figures.items()}
    return [table(f"Errors, {results.error_unit}", errors), *map(table, tables, tables.values())]


def scaling(one: Results, many: Results) -> str:
    rows = {
        name: {
            library: ratio(one.total(one.networks[name], library), many.total(entries, library))
            for library in (*many.sides[:1], *many.peers)
        }
        for name, entries in many.networks.items()
    }
    return table(f"Speed on {many.threads} threads over one", rows)


def markdown(runs: Sequence[Results], per_layer: bool) -> str:
    """Of runs that differ only in their thread counts."""
    first = runs[0]
    parts = [preamble(first)]
    for run in runs:
        if per_layer and not run.whole:
            parts.append(times(run, each_entry(run), per_layer=True))
        parts += [
            times(run, run.networks),
            *(speedups(run, side) for side in (OWN, "direct", "fast", "reproducible")),
        ]
        parts += [losses(run), variations(run), workspaces(run), over_baseline(run)]
        if first.threads == 1 < run.threads:
            parts.append(scaling(first, run))
    if per_layer or first.whole:
        parts += details(first)
    failures = [
        f"- {library} on {name}: {' '.join(cause.split())[-200:]}"
        for name, entry in first.entries().items()
        for library, cause in entry.failures.items()
    ]
    parts += ["Left out:", "\n".join(failures)] if failures else []
    return "\n\n".join(filter(None, parts))


def layers_csv(results: Results) -> str:
    libraries, text = [OWN, *results.peers], io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    errors = (f"error of {name}" for name in libraries)
    writer.writerow(["layer", "algorithm", "microseconds", "speed-up", *errors])
    for name, entry in results.entries().items():
        own, gain = entry.timings.get(OWN), results.speedup([entry])
        row = [name, own and own.variant, own and number(own.seconds, 1e6), gain and f"{gain:.2f}"]
        writer.writerow([*row, *(error_text(entry.timings.get(each)) for each in libraries)])
    return text.getvalue()
