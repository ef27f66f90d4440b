"""Times convc on an OpenCL GPU beside cuDNN and CLBlast. See docs/opencl.md."""

import argparse
import json
import multiprocessing
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from ..cpu.kernels import Build
from ..cpu.layers import ROOT, BenchError, Layer, find_spec, read_layers
from .clblast import clblast_contender
from .contender import race, random_operands
from .kernels import Library, compile_layers
from .whole import run_models

PEERS = ("cudnn", "cudnn-tensor", "clblast")
# Relative L2 errors. Peers only have to show that they computed the right thing.
BOUNDS = {"f32": 2e-5, "tf32": 1e-3, "f16": 5e-4}
PEER_BOUND = 1e-2


@dataclass
class Row:
    dtype: str
    build: Build
    layer: Layer
    folder: str
    algorithm: str = ""
    cold_prepare: float = 0
    warm_prepare: float = 0
    seconds: dict[str, float] = field(default_factory=dict)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench-gpu", description=__doc__)
    parser.add_argument("networks", nargs="*", default=["vgg16", "resnet50", "dcgan"])
    parser.add_argument("--whole", action="store_true", help="the networks are .onnx models")
    parser.add_argument("--batches", type=int, nargs="+", default=[32, 1])
    parser.add_argument("--dtypes", choices=BOUNDS, nargs="+", default=list(BOUNDS))
    parser.add_argument("--layout", choices=("nhwc", "nchw"), default="nhwc", help="convc's")
    parser.add_argument("--run-time-sizes", action="store_true")
    parser.add_argument("--alone", action="store_true", help="time no peer")
    parser.add_argument("--no-clblast", action="store_true")
    parser.add_argument("--seconds", type=float, default=0.05, help="per layer and library")
    parser.add_argument("--per-layer", action="store_true")
    parser.add_argument("--json", type=Path, help="also write every time to this file")
    parser.add_argument("--folder", type=Path, help="keep the libraries here, and reuse them")
    parser.add_argument("--build-only", action="store_true", help="for a machine without a GPU")
    parser.add_argument("--convc", type=Path, default=ROOT / "build/bin/convc")
    parser.add_argument("--flag", action="append", default=[], help="for convc compile")
    return parser.parse_args()


def prepare_cold(row: Row) -> float:
    with ExitStack() as cleanup:
        weights = np.zeros(
            row.layer.weights, np.float16 if row.build.dtype == "f16" else np.float32
        )
        return Library(Path(row.folder)).prepare(row.layer, weights, cleanup)[1]


def measure(row: Row, seconds: float, *, alone: bool, with_clblast: bool) -> None:
    from . import cudnn  # slow to import, and the processes that prepare do not need it

    library = Library(Path(row.folder))
    operands = random_operands(row.layer, row.build.dtype)
    with ExitStack() as cleanup:
        kernel, row.warm_prepare = library.prepare(row.layer, operands.weights, cleanup)
        row.algorithm = library.method(row.layer, kernel)
        contenders = {"convc": library.contender(kernel, operands, row.build.layout, cleanup)}
        for layout in () if alone else cudnn.LAYOUTS:
            contenders[f"cudnn-tensor {layout}"] = cudnn.cudnn_contender(
                operands, layout, tf32=True
            )
            if row.dtype == "f32":
                contenders[f"cudnn {layout}"] = cudnn.cudnn_contender(operands, layout, tf32=False)
        if with_clblast and (clblast := clblast_contender(library, operands, cleanup)):
            contenders["clblast"] = clblast
        exact = cudnn.exact_result(operands)
        for name, time in race(contenders, seconds).items():
            error = np.linalg.norm(contenders[name].result() - exact) / np.linalg.norm(exact)
            if not error <= (BOUNDS[row.dtype] if name == "convc" else PEER_BOUND):
                raise BenchError(f"{row.layer.name}: {name} has a relative error of {error:.2g}")
            # Each layer counts cuDNN's better layout.
            peer = name.split()[0]
            row.seconds[peer] = min(time, row.seconds.get(peer, time))


def print_line(title: str, rows: list[Row]) -> None:
    flops = sum(row.layer.flops * row.layer.repeat for row in rows)
    totals = {
        name: sum(row.seconds[name] * row.layer.repeat for row in rows)
        for name in ("convc", *PEERS)
        if all(name in row.seconds for row in rows)
    }
    cells = [f"{totals['convc'] * 1e3:.3f} ({flops / totals['convc'] / 1e12:.1f})"]
    for peer in PEERS:
        time = totals.get(peer)
        cells.append(
            f"{time * 1e3:.3f} ({flops / time / 1e12:.1f}), {time / totals['convc']:.2f}x"
            if time
            else "-"
        )
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def run(arguments: argparse.Namespace, work: Path) -> None:
    tables: dict[str, list[Row]] = {}
    for dtype in arguments.dtypes:
        stored = "f16" if dtype == "f16" else "f32"
        build = Build(stored, "auto", arguments.layout, arguments.run_time_sizes)
        flags = [*arguments.flag, *(["--precision", "tf32"] if dtype == "tf32" else [])]
        for batch in arguments.batches:
            for network in arguments.networks:
                given = read_layers(find_spec(network))
                layers = [replace(layer, input=(batch, *layer.input[1:])) for layer in given]
                folder = work / f"{Path(network).stem}-{dtype}-{batch}"
                if not (folder / "network.so").exists():
                    compile_layers(arguments.convc, flags, build, layers, folder)
                title = f"{Path(network).stem}, {dtype}, batch {batch}"
                tables[title] = [Row(dtype, build, layer, str(folder)) for layer in layers]
    if arguments.build_only:
        return
    rows = [row for table in tables.values() for row in table]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for row, seconds in zip(rows, pool.map(prepare_cold, rows), strict=True):
            row.cold_prepare = seconds

    from . import cudnn

    print(f"{Library(Path(rows[0].folder)).device()}; {cudnn.version()}")
    print("ms (TFLOP/s of the direct algorithm), and convc's speed as a multiple of the peer's\n")
    print(f"| | convc | {' | '.join(PEERS)} |\n{'|---' * (len(PEERS) + 2)}|")
    for title, table in tables.items():
        for row in table:
            with_clblast = row.dtype == "f32" and not (arguments.alone or arguments.no_clblast)
            measure(row, arguments.seconds, alone=arguments.alone, with_clblast=with_clblast)
            if arguments.per_layer:
                print_line(f"{row.layer.name}, {row.algorithm}", [row])
        print_line(title, table)
    for kind in ("cold", "warm"):
        times = [getattr(row, f"{kind}_prepare") * 1e3 for row in rows]
        print(
            f"\n{kind} prepare: median {statistics.median(times):.1f} ms, most {max(times):.1f} ms"
        )
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(row) for row in rows]))


def main() -> int:
    try:
        arguments = parse_arguments()
        with tempfile.TemporaryDirectory() as work:
            (run_models if arguments.whole else run)(
                arguments, (arguments.folder or Path(work)).resolve()
            )
    except (BenchError, OSError) as error:
        print(f"scripts/bench-gpu: {error}", file=sys.stderr)
        return 1
    return 0
