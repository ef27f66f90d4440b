"""Times a model on a large picture in tiles, beside a small picture in one piece."""

import argparse
import statistics
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

from ..cpu.layers import BenchError
from .build import Compiler, link_session
from .runtimes import convc
from .streams import BOUND, error_of
from .timing import run_for

SMALL = 512
TURNS = 3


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
        onnx.save(
            unet([int(word) for word in options.model.split(",")]), model := folder / "unet.onnx"
        )
    channels, height, width = options.shape
    sessions, random = {}, np.random.default_rng(0)
    picture = random.standard_normal((1, channels, height, width), np.float32)
    for name, image in (("small", picture[..., :SMALL, :SMALL].copy()), ("tiles", picture)):
        flags = ["--shape", f"1,{channels},?,?", "--typical", ",".join(map(str, image.shape))]
        limit = ["--max-workspace", options.max_workspace] if name == "tiles" else []
        Compiler(options.convc, limit).compile(model, flags, folder / name)
        link_session(folder / name)
        sessions[name] = convc.Session(folder / name, 1)
        sessions[name].bind({"image": image})
    samples: dict[str, list[float]] = {name: [] for name in sessions}
    for _ in range(TURNS):
        for name, session in sessions.items():
            samples[name] += run_for(1, session.run)
    small, tiles = (statistics.median(samples[name]) for name in sessions)
    print(f"{SMALL}x{SMALL}: {small * 1e3:.1f} ms; {width}x{height} in tiles: {tiles * 1e3:.0f} ms")
    print(
        f"A pixel takes {tiles / (height * width) / (small / SMALL**2):.2f} times as long in tiles."
    )
    sessions["small"].bind({"image": picture})
    sessions["small"].run()
    error = error_of(sessions["tiles"].outputs()[0], sessions["small"].outputs()[0])
    untiled, tiled = (session.session.context.workspace_size / 1e6 for session in sessions.values())
    print(f"The workspace is {tiled:.1f} MB instead of {untiled:.1f}; error {error:.1e}.")
    if not error <= BOUND:
        raise BenchError("the tiles do not give the whole result")


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument(
        "model", help="an ONNX file, or a U-Net's channels at each level, as in 16,32,64"
    )
    flags.add_argument("--shape", type=int, nargs=3, default=[3, 4096, 4096])
    flags.add_argument("--max-workspace", default="32M")
    flags.add_argument("--convc", type=Path, default=Path("build/bin/convc"))
    with tempfile.TemporaryDirectory() as folder:
        compare(flags.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
