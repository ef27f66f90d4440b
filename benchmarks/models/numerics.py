"""Compares F32, `fast`, F16, 8 bits and --reproducible on the same models and photographs.

The 8-bit models are those that `scripts/bench-quantize --keep` wrote. Errors are distances from
convc's F32, since ONNX Runtime's sigmoid is less exact than that for scores near zero.
"""

import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..build import Compiler
from ..c_api import Session, link_session
from ..command import ROOT, exit_with, new_parser
from ..contest.timing import interleave
from ..cpu.libraries import answer, call_of
from .budget import COLOURS, NAMES, PACE, Colours, error
from .catalogue import ENTRIES
from .photographs import picture_sets

FLOAT, BYTES = "F32", "8 bits"
CHOICES = {
    FLOAT: (),
    "--precision fast": ("--precision", "fast"),
    "--dtype f16": ("--dtype", "f16"),
    BYTES: (),
    "--reproducible": ("--reproducible",),
}


@dataclass(frozen=True)
class Figures:
    speed: float  # over F32's
    error: float
    size: float  # of the archive, over F32's


def measure(tool: Path, floats: Path, quantized: Path, pictures: list[Path]) -> dict[str, Figures]:
    colours, shape = COLOURS.get(floats.stem, Colours()), ENTRIES[floats.stem].shape
    inputs = [{"image": colours.array(file, shape)} for file in pictures]
    sessions, sizes = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for number, (choice, flags) in enumerate(CHOICES.items()):
            folder = Compiler(tool, flags).compile_model(
                quantized if choice == BYTES else floats,
                Path(scratch) / str(number),
                *("--shape", ",".join(map(str, shape))),
            )
            sizes[choice] = next(folder.glob("lib*.a")).stat().st_size
            sessions[choice] = Session(link_session(folder), 1)
    expected = [answer(sessions[FLOAT], each) for each in inputs]
    rounds = interleave({choice: call_of(x, inputs[0]) for choice, x in sessions.items()}, PACE)
    times = {choice: np.array([min(turn) for turn in own]) for choice, own in rounds.items()}
    return {
        choice: Figures(
            float(np.median(times[FLOAT] / times[choice])),
            error(session, inputs, expected),
            sizes[choice] / sizes[FLOAT],
        )
        for choice, session in sessions.items()
    }


def main(arguments: list[str]) -> None:
    parser = new_parser("python -m benchmarks.models.numerics", __doc__)
    parser.add_argument("floats", type=Path, help="the folder of the float models")
    parser.add_argument("quantized", type=Path, help="that of the 8-bit ones")
    parser.add_argument("--pictures", type=Path, default=ROOT / "build/bench/photographs")
    options = parser.parse_args(arguments)
    unseen = sorted(picture_sets(options.pictures)[1].iterdir())
    models = [
        measure(options.convc, options.floats / file, options.quantized / file, unseen)
        for file in (f"{name}.onnx" for name in NAMES)
    ]
    print(f"| Choice | {' | '.join(NAMES)} | Mean speed | Archives |")
    print(f"|---|{'--:|' * (len(NAMES) + 2)}")
    for choice in CHOICES:
        own = [model[choice] for model in models]
        cells = (
            *(f"{x.speed:.2f} ({x.error:.0e})" for x in own),
            f"{statistics.geometric_mean(x.speed for x in own):.2f}",
            f"{min(x.size for x in own):.2f} to {max(x.size for x in own):.2f}",
        )
        print(f"| {choice} | {' | '.join(cells)} |")


if __name__ == "__main__":
    exit_with("numerics", main)
