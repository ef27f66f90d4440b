"""Results as Markdown. A speed-up is the other's time over convc's, so above 1 convc is faster."""

import csv
import io
import math
import statistics
from collections.abc import Iterable, Sequence

from .results import LayerResult, Results, Timing, ratio

TITLES = {
    "onednn": "oneDNN",
    "xnnpack": "XNNPACK",
    "onnxruntime": "ONNX Runtime",
    "best": "best peer",
}


def title(library: str) -> str:
    return TITLES.get(library, library)


def table(heading: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[cell.replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    lines = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join([f"**{heading}**", "", *(f"| {' | '.join(line)} |" for line in lines)])


def number(value: float | None, scale: float = 1) -> str:
    """Three significant digits."""
    if value is None:
        return "n/a"
    value *= scale
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def times(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}"


def geometric_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.geometric_mean(known) if known else None


def rivals(results: Results) -> list[str]:
    return [*results.peers, "best"] if len(results.peers) > 1 else [*results.peers]


def speedup(results: Results, layer: LayerResult, rival: str, side: str = "convc") -> float | None:
    return ratio(results.seconds(layer, rival), results.seconds(layer, side))


def total_speedup(results: Results, network: str, rival: str, side: str = "convc") -> float | None:
    return ratio(results.total(network, rival), results.total(network, side))


def share_of_peak(results: Results, flops: float, seconds: float | None) -> str:
    rate = ratio(flops / (results.fma_peak * results.threads), seconds)
    return "n/a" if rate is None else f"{rate:.0%}"


def setting(results: Results) -> str:
    threads = f"{results.threads} thread{'s' if results.threads > 1 else ''}"
    parts = [results.isa, results.dtype, threads, f"algorithm {results.algorithm}"]
    return ", ".join([*parts, " ".join(results.flags)] if results.flags else parts)


def preamble(results: Results) -> str:
    peak = number(results.fma_peak, 1e-9)
    lines = [f"{results.cpu}, {setting(results)}. F32 FMA peak: {peak} GFLOP/s a core.", ""]
    for name, version in results.peers.items():
        overhead = number(results.overheads[name], 1e6)
        lines.append(f"- {title(name)}: {version}; {overhead} µs of call overhead subtracted.")
        timings = [layer.timings.get(name) for _, layer in results.layers()]
        if missing := timings.count(None):
            lines[-1] += f" It cannot run {missing} of {len(timings)} layers (n/a)."
        if wrong := sum(not timing.right for timing in timings if timing):
            lines[-1] += (
                f" Wrong on {wrong} of {len(timings)} layers, and there never the best peer."
            )
    return "\n".join(lines).strip()


def totals(results: Results) -> str:
    libraries = [*results.sides[:1], *rivals(results)]
    rows = []
    for name, layers in results.networks.items():
        flops = sum(layer.flops * layer.repeat for layer in layers)
        row = [name, *(number(results.total(name, library), 1e3) for library in libraries)]
        row.append(times(total_speedup(results, name, "best")))
        rows.append([*row, share_of_peak(results, flops, results.total(name, "convc"))])
    header = ["Network", *map(title, libraries), "Speed-up", "Of peak"]
    return table("Network totals in ms, with convc against the best peer", header, rows)


def speedups(results: Results, side: str) -> str:
    rows = []
    for rival in rivals(results):
        networks = [total_speedup(results, name, rival, side) for name in results.networks]
        layers = [speedup(results, layer, rival, side) for _, layer in results.layers()]
        row = [title(rival)]
        for values in (networks, layers):
            lowest = min((value for value in values if value is not None), default=None)
            row += [times(geometric_mean(values)), times(lowest)]
        rows.append(row)
    header = ["Against", "Over networks", "Worst network", "Over layers", "Worst layer"]
    subject = "convc" if side == "convc" else f"convc ({side})"
    return table(f"Speed-up of {subject}: geometric means and worst cases", header, rows)


def losses(results: Results) -> str:
    lost = []
    for network, layer in results.layers():
        if (peer := results.best_peer(layer)) and (gain := speedup(results, layer, peer) or 1) < 1:
            micros = [number(results.seconds(layer, name), 1e6) for name in ("convc", peer)]
            lost.append((gain, [f"{network}/{layer.name}", *micros, title(peer), times(gain)]))
    if not lost:
        return "No peer is faster than convc on any layer."
    header = ["Layer", "convc µs", "Peer µs", "Peer", "Speed-up"]
    return table("Layers where convc loses", header, [row for _, row in sorted(lost)])


def pixels(timing: Timing) -> int:
    return math.prod(timing.input[:3])


def variation_cost(layers: Sequence[LayerResult], side: str) -> str:
    base = "run-time" if side == "pixels" else "convc"
    varied = plain = 0.0
    for layer in layers:
        one, other = layer.timings[side], layer.timings[base]
        varied += layer.repeat * one.seconds * pixels(other) / pixels(one)
        plain += layer.repeat * other.seconds
    return times(plain / varied if side == "threads" else varied / plain)


def variations(results: Results) -> str:
    meanings = {
        "direct": "Direct over default",
        "f16": f"F16 over {results.dtype.upper()}",
        "nchw": "NCHW over NHWC",
        "run-time": "Run-time over fixed sizes",
        "pixels": "Per pixel, at 10 times the pixels",
        "threads": f"{results.threads} over {2 * results.threads} threads",
    }
    sides = results.sides[1:]
    rows = [
        [name, *(variation_cost(layers, side) for side in sides)]
        for name, layers in results.networks.items()
    ]
    header = ["Network", *(meanings[side] for side in sides)]
    return table("convc against convc: ratios of total time", header, rows)


def workspaces(results: Results) -> str:
    rows = []
    for network, layer in results.layers():
        small, large = layer.timings["run-time"], layer.timings["pixels"]
        growth = ratio(large.workspace, small.workspace or None)
        row = [f"{network}/{layer.name}", str(small.workspace), str(large.workspace)]
        rows.append([*row, times(growth), times(large.input[2] / small.input[2])])
    header = ["Layer", "Bytes", "At 10 times the pixels", "Growth", "Growth of the width"]
    return table("Workspace with run-time sizes", header, rows)


def error_text(timing: Timing | None) -> str:
    if timing is None:
        return "n/a"
    text = "not finite" if timing.error is None else f"{timing.error:.2g}"
    return text if timing.right else f"{text} (wrong)"


def layer_times(results: Results) -> str:
    libraries = [*results.sides, *results.peers]
    rows = []
    for network, layer in results.layers():
        own = layer.timings.get("convc")
        row = [f"{network}/{layer.name}", own.variant if own else "n/a"]
        row += [number(results.seconds(layer, library), 1e6) for library in libraries]
        row.append(times(speedup(results, layer, "best")))
        rows.append([*row, share_of_peak(results, layer.flops, own.seconds if own else None)])
    header = ["Layer", "Algorithm", *map(title, libraries), "Speed-up", "Of peak"]
    return table("Each layer in µs, with convc against the best peer", header, rows)


def layer_errors(results: Results) -> str:
    libraries = [*results.sides, *results.peers]
    rows = [
        [f"{network}/{layer.name}", *(error_text(layer.timings.get(name)) for name in libraries)]
        for network, layer in results.layers()
    ]
    unit = "in steps" if results.dtype in ("u8", "s8") else "over the largest output"
    return table(f"Each layer's largest error, {unit}", ["Layer", *map(title, libraries)], rows)


def layers_csv(results: Results) -> str:
    libraries = ["convc", *results.peers]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    errors = (f"error of {title(name)}" for name in libraries)
    writer.writerow(["layer", "algorithm", "microseconds", "speed-up", *errors])
    for network, layer in results.layers():
        own = layer.timings.get("convc")
        row = [f"{network}/{layer.name}", own.variant if own else "n/a"]
        row += [
            number(results.seconds(layer, "convc"), 1e6),
            times(speedup(results, layer, "best")),
        ]
        writer.writerow([*row, *(error_text(layer.timings.get(name)) for name in libraries)])
    return text.getvalue()


def markdown(results: Results, per_layer: bool) -> str:
    parts = [preamble(results)]
    if per_layer:
        parts += [layer_times(results), layer_errors(results)]
    parts.append(totals(results))
    if results.peers and results.sides:
        parts += [speedups(results, side) for side in ("convc", "direct") if side in results.sides]
        parts.append(losses(results))
    if len(results.sides) > 1:
        parts.append(variations(results))
    if "pixels" in results.sides:
        parts.append(workspaces(results))
    return "\n\n".join(parts)
