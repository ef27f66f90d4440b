"""The command line of scripts/check-models --whole."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..build import Compiler
from ..c_api import Session, link_session
from ..command import BenchError, exit_with, new_parser, parse_with_flags, thread_counts
from ..contest.workload import aligned_copy
from ..cpu.libraries import answer
from . import quantize, selection
from .catalogue import CLASSIFIERS
from .workload import Model, ModelWork

# Of ImageNet, on which the classifiers were trained.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def check_answer(work: ModelWork, builds: list[Path], threads: list[int], remark: str = "") -> bool:
    first, *others = answers = [
        answer(Session(folder, count), work.inputs) for folder in builds for count in threads
    ]
    error = max(map(work.error, answers))
    is_steady = all(
        a.tobytes() == b.tobytes() for other in others for a, b in zip(first, other, strict=True)
    )
    sizes = " ".join("x".join(map(str, array.shape)) for array in work.inputs.values())
    faults = ["FAILED"] if error > work.bound else []
    faults += [] if is_steady else ["FAILED: its bytes depend on the thread count or the target"]
    print(f"{work.name:20} {sizes:16} {error:.2e}{remark}", *faults, flush=True)
    return not faults


def check_pictures(work: ModelWork, folder: Path, pictures: list[Path]) -> bool:
    from PIL import Image, ImageOps

    ((name, example),) = work.inputs.items()
    session, agreed, error = Session(folder, 1), 0, 0.0
    for path in pictures:
        picture = ImageOps.fit(Image.open(path).convert("RGB"), example.shape[:1:-1])
        planes = ((np.asarray(picture) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)
        work.inputs = {name: aligned_copy(planes[None].astype(np.float32))}
        actual = answer(session, work.expect_onnxruntime().inputs)
        agreed += int(actual[0].argmax() == work.expected[0].argmax())
        error = max(error, work.error(actual))
    faults = [] if agreed == len(pictures) and error <= work.bound else ["FAILED"]
    subject = f"{len(pictures)} pictures"
    print(f"{work.name:20} {subject:16} {error:.2e}, {agreed} keep their class", *faults)
    return not faults


def check(model: Model, kind: str | None, options: argparse.Namespace) -> bool:
    """One archive, with the model's own run-time sizes, serves every size and thread count."""
    try:
        work = ModelWork(model, options.bound).expect_onnxruntime()
        remark = f" as {kind}, ONNX Runtime {quantize.quantize(work, kind):.2e}" if kind else ""
        builds = [
            link_session(
                Compiler(options.convc, options.flags, target).compile_model(
                    work.path, work.scratch / target, *work.size_flags("--typical")
                )
            )
            for target in options.targets
        ]
        passed = check_answer(work, builds, options.threads, remark)
        if options.pictures and model.name in CLASSIFIERS and not kind:
            passed &= check_pictures(work, builds[0], options.pictures)
        for shape in [] if kind else [*model.other_shapes, *options.also]:
            resized = ModelWork(replace(model, shapes=(shape, *model.shapes[1:])), options.bound)
            passed &= check_answer(resized.expect_onnxruntime(), builds, options.threads)
    except BenchError as error:
        print(f"{model.name:20} FAILED: {error}", flush=True)
        return False
    return passed


def sizes_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def main(arguments: list[str]) -> int:
    parser = new_parser(
        "scripts/check-models --whole",
        "Compiles whole models, and prints their worst output's relative L2 distance from ONNX "
        "Runtime's in F32.",
    )
    selection.add_arguments(parser, ["suite", "variants"])
    add = parser.add_argument
    add("--threads", type=thread_counts, default=[1, 2], metavar="N,N", help="(1,2)")
    add("--targets", nargs="+", default=["host"], help="which must all give the same bytes (host)")
    add("--also", nargs="+", default=[], type=sizes_in, help="further sizes of the first input")
    add("--pictures", nargs="+", type=Path, help="on which classifiers must keep their top class")
    add("--quantize", nargs="+", choices=quantize.KINDS, help="check 8-bit models instead")
    options = parse_with_flags(parser, arguments)
    models, kinds = selection.chosen_models(options), options.quantize or [None]
    verdicts = [check(model, kind, options) for model in models for kind in kinds]
    print("passed" if all(verdicts) else "FAILED")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    exit_with("check-models", main)
