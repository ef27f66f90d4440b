"""The command line of scripts/check-models --whole."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cpu.layers import BenchError
from . import quantize, selection
from .build import Compiler, link_session
from .catalogue import CLASSIFIERS
from .contest import expected_outputs, first_run
from .pictures import check_pictures
from .workload import Model, Workload, worst_error


def check_size(work: Workload, folder: Path, options: argparse.Namespace) -> bool:
    expected = expected_outputs(work)
    sessions = [first_run("convc", folder, threads, work.inputs) for threads in options.threads]
    first, *others = answers = [session.outputs() for session in sessions]
    error = max(worst_error(answer, expected) for answer in answers)
    is_steady = all(all(map(np.array_equal, first, other)) for other in others)
    sizes = " ".join("x".join(map(str, array.shape)) for array in work.inputs.values())
    faults = ["FAILED"] if error > options.bound else []
    faults += [] if is_steady else ["FAILED: the result depends on the thread count"]
    print(f"{work.model.name:20} {sizes:16} {error:.1e}", *faults, flush=True)
    return not faults


def check(model: Model, compiler: Compiler, options: argparse.Namespace) -> bool:
    """One archive, with the model's own run-time sizes, serves every size and thread count."""
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        folder = scratch / "compiled"
        try:
            work = Workload(model, scratch)
            compiler.compile(model.path, work.size_flags("--typical"), folder)
            link_session(folder)
            passed = check_size(work, folder, options)
            if options.pictures and model.name in CLASSIFIERS:
                passed &= check_pictures(work, folder, options.pictures, options.bound)
            for shape in [*model.other_shapes, *options.also]:
                resized = replace(model, shapes=(shape, *model.shapes[1:]))
                passed &= check_size(Workload(resized, scratch), folder, options)
        except BenchError as error:
            print(f"{model.name:20} FAILED: {error}", flush=True)
            return False
    return passed


def check_quantized(model: Model, kind: str, compiler: Compiler, threads: list[int]) -> bool:
    with tempfile.TemporaryDirectory() as temporary:
        work = Workload(model, Path(temporary))
        expected = expected_outputs(work)
        path, folder = quantize.quantize(work, kind), Path(temporary) / "compiled"
        compiler.compile(path, [], folder)
        link_session(folder)
        sessions = [first_run("convc", folder, count, work.inputs) for count in threads]
        error = max(worst_error(session.outputs(), expected) for session in sessions)
        own = quantize.own_error(path, work.inputs, expected)
    faults = ["FAILED"] if error > quantize.ALLOWANCE * own else []
    print(f"{model.name:20} {kind:22} {error:.2e}, ONNX Runtime {own:.2e}", *faults, flush=True)
    return not faults


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/check-models --whole",
        description="Compiles whole models, and prints their worst output's relative L2 error "
        "against ONNX Runtime. Flags after -- go to `convc compile`.",
    )
    selection.add_arguments(parser, ["suite", "variants"])
    parser.add_argument(
        "--also",
        nargs="+",
        default=[],
        type=lambda sizes: tuple(map(int, sizes.split(","))),
        metavar="SHAPE",
        help="further sizes of the first input",
    )
    parser.add_argument(
        "--pictures",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="on which classifiers must keep their top class",
    )
    parser.add_argument(
        "--quantize",
        nargs="+",
        default=[],
        choices=quantize.KINDS,
        help="check 8-bit models instead, by their distance from the F32 ones",
    )
    options = selection.parse(parser, arguments)
    try:
        compiler = Compiler(options.convc, options.flags)
        models = selection.chosen_models(options)
        verdicts = [
            check_quantized(model, kind, compiler, options.threads)
            for model in models
            for kind in options.quantize
        ] or [check(model, compiler, options) for model in models]
    except (BenchError, OSError) as error:
        print(f"check-models: {error}", file=sys.stderr)
        return 2
    print("passed" if all(verdicts) else "FAILED")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
