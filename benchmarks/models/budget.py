"""Runs `convc quantize` on trained models, and measures the results on pictures that it never saw.

Errors are each output's mean relative L2 distance from the float model in ONNX Runtime, for the
worst output. Times are the processor's, on one thread.
"""

import argparse
import json
import resource
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..build import Compiler
from ..c_api import Session, link_session
from ..command import ROOT, exit_with, new_parser
from ..contest.timing import Pace, interleave
from ..contest.workload import Array
from ..cpu import libraries
from ..cpu.libraries import answer, call_of, onnxruntime
from .catalogue import ENTRIES, Shape
from .photographs import picture_sets
from .quantize import quantize_in_onnxruntime

NAMES = ("resnet18", "resnet50", "mobilenetv2", "efficientnet_b0", "yunet")
PACE = Pace(4, least_rounds=9, turn_seconds=0.04)
Inputs = dict[str, Array]


@dataclass(frozen=True)
class Colours:
    """How a model takes a picture's bytes."""

    mean: tuple[float, ...] = (123.675, 116.28, 103.53)
    deviation: tuple[float, ...] = (58.395, 57.12, 57.375)
    order: str = "rgb"

    def flags(self) -> list[str]:
        mean, deviation = (",".join(map(str, numbers)) for numbers in (self.mean, self.deviation))
        flags = ["--picture", "rgb", "--antialias", "--channels", self.order]
        return [*flags, "--mean", mean, "--std", deviation]

    def array(self, file: Path, shape: Shape) -> Array:
        picture = Image.open(file).resize((shape[3], shape[2]), Image.Resampling.BILINEAR)
        pixels = np.asarray(picture)[..., :: 1 if self.order == "rgb" else -1]
        planes = ((pixels - self.mean) / self.deviation).transpose(2, 0, 1)
        return np.ascontiguousarray(planes[None], np.float32)


COLOURS = {"yunet": Colours((0,), (1,), "bgr"), "ultraface": Colours((127,), (128,))}


def error(
    session: libraries.Session, inputs: Sequence[Inputs], expected: Sequence[list[Array]]
) -> float:
    distances = [
        [
            np.linalg.norm(a - b) / np.linalg.norm(b)
            for a, b in zip(answer(session, each), wanted, strict=True)
        ]
        for each, wanted in zip(inputs, expected, strict=True)
    ]
    return float(np.mean(distances, axis=0).max())


def speed_up(slow: Session, fast: Session, inputs: Inputs) -> tuple[float, float]:
    """The median of the rounds' ratios, and the seconds of `fast`."""
    calls = {"slow": call_of(slow, inputs), "fast": call_of(fast, inputs)}
    for call in calls.values():
        call.clock = time.thread_time
    times = {name: np.array([min(x) for x in own]) for name, own in interleave(calls, PACE).items()}
    return float(np.median(times["slow"] / times["fast"])), float(np.median(times["fast"]))


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(path: Path, options: argparse.Namespace, scratch: Path) -> dict[str, float]:
    colours, shape = COLOURS.get(path.stem, Colours()), ENTRIES[path.stem].shape
    compiler = Compiler(options.convc, target=options.target)
    sizes = ["--shape", ",".join(map(str, shape))]
    folders = picture_sets(options.pictures)
    written = (options.keep or scratch) / path.name
    flags = ["--calibrate", str(folders[0]), "--budget", str(options.budget), *colours.flags()]
    start, cache = children_seconds(), str(scratch / "empty cache")
    text = compiler.run(
        "quantize", path, *sizes, *flags, "--json", "-o", written, XDG_CACHE_HOME=cache
    )
    seconds, layers = children_seconds() - start, json.loads(text)["layers"]
    written.with_suffix(".json").write_text(text)

    def in_peer(file: Path) -> onnxruntime.Session:
        return onnxruntime.Session(file, 1, **onnxruntime.AS_IT_IS)

    def in_convc(file: Path, name: str) -> Session:
        return Session(link_session(compiler.compile_model(file, scratch / name, *sizes)), 1)

    original = onnxruntime.Session(path, 1)
    name = original.session.get_inputs()[0].name
    seen, unseen = (
        [{name: colours.array(file, shape)} for file in sorted(folder.iterdir())]
        for folder in folders
    )
    expected = [answer(original, each) for each in unseen]
    quantized = in_convc(written, "quantized")
    gain, own_seconds = speed_up(in_convc(path, "float"), quantized, unseen[0])
    row = {
        "8-bit layers": sum(layer["type"] == "8-bit" for layer in layers),
        "Layers": len(layers),
        "Error in convc": error(quantized, unseen, expected),
        "In ONNX Runtime": error(in_peer(written), unseen, expected),
        "Size": written.stat().st_size / path.stat().st_size,
        "Speed-up": gain,
        "ms": own_seconds * 1e3,
        "Seconds to quantize": seconds,
    }
    if not options.no_peer:
        theirs = quantize_in_onnxruntime(path, seen, "qdq-per-channel", scratch)
        row["ONNX Runtime's quantizer"] = error(in_peer(theirs), unseen, expected)
    return row


def main(arguments: list[str]) -> None:
    parser = new_parser("scripts/bench-quantize", __doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or a folder with the five")
    parser.add_argument("--budget", type=float, default=0.05)
    parser.add_argument("--target", default="host")
    parser.add_argument("--pictures", type=Path, default=ROOT / "build/bench/photographs")
    parser.add_argument("--keep", type=Path, help="a folder for the quantized models")
    parser.add_argument("--no-peer", action="store_true", help="without ONNX Runtime's quantizer")
    options = parser.parse_args(arguments)
    paths = [
        file
        for given in options.models
        for file in ([given / f"{name}.onnx" for name in NAMES] if given.is_dir() else [given])
    ]
    if unknown := [str(path) for path in paths if path.stem not in ENTRIES]:
        parser.error(f"not named after a model of the catalogue: {', '.join(unknown)}")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    gains: list[float] = []
    for path in paths:
        with tempfile.TemporaryDirectory() as scratch:
            row = measure(path, options, Path(scratch))
        if not gains:
            print(f"| Model | {' | '.join(row)} |\n|---|{'--:|' * len(row)}")
        print(f"| {path.stem} | {' | '.join(f'{x:.3g}' for x in row.values())} |", flush=True)
        gains.append(row["Speed-up"])
    print(f"\nThe speed-ups' geometric mean is {statistics.geometric_mean(gains):.2f}.")


if __name__ == "__main__":
    exit_with("bench-quantize", main)
