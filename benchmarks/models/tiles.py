"""Times a model on a large picture in tiles, beside a small picture in one piece."""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

from ..build import Compiler
from ..c_api import Session, link_session
from ..command import BenchError, exit_with, new_parser
from ..contest.timing import Pace, interleave, median
from ..contest.workload import distance
from ..cpu.libraries import answer, call_of

BOUND = 1e-4
SMALL = 512
PACE = Pace(0, least_rounds=3, turn_seconds=1)


def unet(widths: list[int]) -> onnx.ModelProto:
    """Two 3x3 layers at each level, on the way down and up, with random weights."""
    lines: list[str] = []
    weights: list[onnx.TensorProto] = []

    def add(expression: str) -> str:
        lines.append(f"t{len(lines)} = {expression}")
        return f"t{len(lines) - 1}"

    def layer(op: str, source: str, *shape: int) -> str:
        values = np.random.default_rng(len(lines)).standard_normal(shape, np.float32)
        weights.append(
            numpy_helper.from_array(values * (2 / values[0].size) ** 0.5, f"w{len(lines)}")
        )
        return add(f"{op}({source}, {weights[-1].name})")

    def block(source: str, inputs: int, outputs: int) -> str:
        for count in (inputs, outputs):
            source = add(f"Relu({layer('Conv<pads=[1,1,1,1]>', source, outputs, count, 3, 3)})")
        return source

    skips = [block("x", 3, widths[0])]
    for inputs, outputs in pairwise(widths):
        skips.append(
            block(add(f"MaxPool<kernel_shape=[2,2], strides=[2,2]>({skips[-1]})"), inputs, outputs)
        )
    last = skips.pop()
    for inputs, outputs in zip(widths[:0:-1], widths[-2::-1], strict=True):
        last = layer("ConvTranspose<strides=[2,2]>", last, inputs, outputs, 2, 2)
        last = block(add(f"Concat<axis=1>({skips.pop()}, {last})"), 2 * outputs, outputs)
    last = layer("Conv", last, 2, widths[0], 1, 1)
    head = '<ir_version: 8, opset_import: ["": 17]> unet (float[1,3,H,W] x)'
    model = parser.parse_model(f"{head} => ({last}) {{{' '.join(lines)}}}")
    model.graph.initializer.extend(weights)
    return model


def compare(options: argparse.Namespace, folder: Path) -> None:
    model = Path(options.model)
    if model.suffix != ".onnx":
        widths, model = [int(word) for word in options.model.split(",")], folder / "unet.onnx"
        onnx.save(unet(widths), model)
    channels, height, width = options.shape
    sessions, calls = {}, {}
    picture = np.random.default_rng(0).standard_normal((1, channels, height, width), np.float32)
    for name, image in (("small", picture[..., :SMALL, :SMALL].copy()), ("tiles", picture)):
        flags = ["--shape", f"1,{channels},?,?", "--typical", ",".join(map(str, image.shape))]
        flags += ["--max-workspace", options.max_workspace] if name == "tiles" else []
        link_session(Compiler(options.convc).compile_model(model, folder / name, *flags))
        sessions[name] = Session(folder / name, 1)
        calls[name] = call_of(sessions[name], {"image": image})
    small, tiles = map(median, interleave(calls, PACE).values())
    print(f"{SMALL}x{SMALL}: {small * 1e3:.1f} ms; {width}x{height} in tiles: {tiles * 1e3:.0f} ms")
    cost = tiles / (height * width) / (small / SMALL**2)
    print(f"A pixel takes {cost:.2f} times as long in tiles.")
    in_one_piece = answer(sessions["small"], {"image": picture})[0]
    error = distance(sessions["tiles"].outputs()[0], in_one_piece)
    untiled, tiled = (session.state.context.workspace_size / 1e6 for session in sessions.values())
    print(f"The workspace is {tiled:.1f} MB instead of {untiled:.1f}; error {error:.1e}.")
    if not error <= BOUND:
        raise BenchError("the tiles do not give the whole result")


def main(arguments: list[str]) -> None:
    flags = new_parser(None, __doc__)
    flags.add_argument("model", help="an ONNX file, or a U-Net's channels by level: 16,32,64")
    flags.add_argument("--shape", type=int, nargs=3, default=[3, 4096, 4096])
    flags.add_argument("--max-workspace", default="32M")
    with tempfile.TemporaryDirectory() as folder:
        compare(flags.parse_args(arguments), Path(folder))


if __name__ == "__main__":
    exit_with("tiles", main)
