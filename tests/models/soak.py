"""Checks random graphs against the reference and against ONNX Runtime. See scripts/check-graphs."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
from random_forms import random_form
from random_graphs import RandomGraph
from random_programs import RandomProgram
from same_bits import BUILDS, common_digest
from support import Workspace, relative_error


def compare_with_onnx_runtime(work, graph, flags):
    model, x = graph.model(), graph.input()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    work.verify(model, {"x": x}, *flags)
    outputs = work.run(model, {"x": x}, *flags)
    errors = [
        relative_error(outputs[name], np.asarray(wanted))
        for name, wanted in zip(graph.outputs, expected, strict=True)
    ]
    assert max(errors) <= 1e-4, f"its outputs differ from ONNX Runtime's by {errors}"


def compare_bits(work, seed, graph, arguments):
    flags = ["--typical", "x=" + ",".join(map(str, graph.shape))]
    model, inputs = graph.model(), {"x": graph.input()}
    if arguments.forms:
        model, inputs, flags = random_form(work, seed, graph, [*flags, "--reproducible"])
        flags.remove("--reproducible")
    builds = [f"--target {arguments.target} --threads 3", BUILDS[0]] if arguments.target else BUILDS
    common_digest(work, model, inputs, *flags, builds=builds)


def fault_of(seed, arguments):
    graph = RandomGraph(seed) if arguments.plain else RandomProgram(seed)
    target = arguments.target or "host"
    flags = ["--target", target, "--typical", "x=" + ",".join(map(str, graph.shape))]
    threads = 1 if target == "wasm" else 2 + seed % 3
    with Workspace() as work:
        try:
            if arguments.reproducible:
                compare_bits(work, seed, graph, arguments)
            elif arguments.forms:
                model, inputs, flags = random_form(work, seed, graph, flags)
                work.verify(model, inputs, *flags, "--threads", threads)
            else:
                compare_with_onnx_runtime(work, graph, [*flags, "--threads", threads])
        except AssertionError as error:
            return str(error)
    return ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--target", help="host by default")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--forms",
        action="store_true",
        help="give each a random type and random flags, and check it against the reference alone",
    )
    parser.add_argument(
        "--plain", action="store_true", help="draw no loops, branches or indices from the data"
    )
    parser.add_argument(
        "--reproducible",
        action="store_true",
        help="compare the bits of x86-avx2 with those of --target, or of all that take this flag",
    )
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)  # errors only
    seeds = range(arguments.first, arguments.first + arguments.count)
    failed = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        faults = pool.map(lambda seed: fault_of(seed, arguments), seeds)
        for seed, fault in zip(seeds, faults, strict=True):
            failed += bool(fault)
            print(f"seed {seed}: {fault or 'ok'}", flush=True)
    print(f"{len(seeds) - failed} of {len(seeds)} graphs passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
