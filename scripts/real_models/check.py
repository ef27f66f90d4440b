"""Checks convc's kernels for two trained models against ONNX Runtime, on real activations."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from kernels import Kernels
from sources import Tensors, piper_voice, resnet18

from benchmarks.command import ROOT, exit_with, new_parser
from benchmarks.contest.workload import Array, distance

# Relative L2 error, and largest error over largest output.
F32_BOUNDS = {"direct": (1e-5, 3e-5), "winograd": (2e-5, 1e-4)}


def record_activations(path: Path, inputs: Tensors) -> Tensors:
    """Every tensor of the model, as ONNX Runtime computes it without rewriting the graph."""
    model = onnx.load(path.resolve() if path.is_symlink() else path)
    listed = {output.name for output in model.graph.output}
    names = [name for node in model.graph.node for name in node.output if name]
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in listed)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    onnxruntime.set_seed(1)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    return stored | inputs | dict(zip(names, session.run(names, inputs), strict=True))


def errors(actual: Array, expected: Array) -> tuple[float, float]:
    if actual.shape != expected.shape:
        raise ValueError(f"the output has the shape {actual.shape}, not {expected.shape}")
    largest = np.abs(actual.astype(np.float64) - expected).max() / np.abs(expected).max()
    return distance(actual, expected), float(largest)


def check_layers(title: str, kernels: Kernels, tensors: Tensors, has_bounds: bool) -> bool:
    """Prints a row for each algorithm, and one for each layer that fails."""
    passed = True
    by_algorithm: dict[str, list[tuple[float, float]]] = {}
    for step in (step for step in kernels.steps if "kernel" in step):
        algorithm = kernels.kernel(step["kernel"])["algorithm"]
        measured = errors(kernels.run(step, tensors), tensors[step["output"]])
        by_algorithm.setdefault(algorithm, []).append(measured)
        bounds = F32_BOUNDS[algorithm] if has_bounds else (np.inf, np.inf)
        if not all(error < bound for error, bound in zip(measured, bounds, strict=True)):
            print(f"FAILED {title} {step['kernel']}: errors {measured}, bounds {bounds}")
            passed = False
    for algorithm, rows in sorted(by_algorithm.items()):
        l2, largest = zip(*rows, strict=True)
        print(
            f"{title} {algorithm}: {len(rows)} layers, relative L2 {statistics.median(l2):.1e} "
            f"(median) {max(l2):.1e} (worst), largest error {max(largest):.1e} (worst)"
        )
    return passed


def max_pool(x: Array) -> Array:
    """ResNet's: 3x3, stride 2, padding 1."""
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    return np.asarray(windows[:, :, ::2, ::2].max(axis=(4, 5)))


def check_classes(title: str, kernels: Kernels, recorded: Tensors) -> bool:
    """Runs all of ResNet: each kernel is fed by the ones before it, and NumPy does the rest."""
    tensors = dict(recorded)
    for step in kernels.steps:
        if "kernel" in step:
            tensors[step["output"]] = kernels.run(step, tensors)
            continue
        x, *operands = (tensors[name] for name in step["inputs"])
        match step["op"]:
            case "MaxPool":
                y = max_pool(x)
            case "GlobalAveragePool" | "ReduceMean":
                y = x.mean(axis=(2, 3), keepdims=True)
            case "Flatten" | "Reshape":
                y = x.reshape(1, -1)
            case "Gemm":
                y = x @ operands[0].T + operands[1]
            case other:
                raise ValueError(f"{other} was left to the app")
        tensors[step["outputs"][0]] = y
    logits = kernels.steps[-1]["outputs"][0]
    ours, theirs = (np.argsort(-source[logits][0])[:5].tolist() for source in (tensors, recorded))
    print(
        f"{title} top five: {ours}; ONNX Runtime: {theirs}; "
        f"relative L2 of the logits {errors(tensors[logits], recorded[logits])[0]:.1e}"
    )
    return bool(ours == theirs)


def main(words: list[str]) -> int:
    parser = new_parser("scripts/check-models", __doc__)
    parser.add_argument("--image", type=Path, default=ROOT / "examples/upscaler/sunset.png")
    arguments = parser.parse_args(words)

    passed = True
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        models = {"resnet18": resnet18(folder, arguments.image), "piper": piper_voice()}
        for name, (path, inputs) in models.items():
            recorded = record_activations(path, inputs)
            for dtype in ("f32", "f16"):
                title = f"{name} {dtype}"
                kernels = Kernels(arguments.convc, path, dtype, folder / title)
                passed &= check_layers(title, kernels, recorded, has_bounds=dtype == "f32")
                if name == "resnet18":
                    passed &= check_classes(title, kernels, recorded) or dtype == "f16"
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    exit_with("check-models", main)
