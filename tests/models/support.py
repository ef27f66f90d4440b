"""Builds small ONNX models, and runs the tool on them as a user does."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

ROOT = Path(__file__).resolve().parents[2]
TOOL = os.environ.get("CONVC_TOOL", ROOT / "build/bin/convc")


def model_of(text, opset=21, **constants):
    """A model in ONNX's text form, such as "(float[2] x) => (y) { y = Relu(x) }"."""
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> g {text}'
    )
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    return model


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def relative_error(actual, expected):
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return np.inf
    differs = ~((actual == expected) | (actual != actual) & (expected != expected))
    wanted = np.nan_to_num(expected.astype(np.float64), posinf=0, neginf=0)
    error = np.linalg.norm(actual[differs].astype(np.float64) - expected[differs])
    return np.nan_to_num(
        error / max(np.linalg.norm(wanted), 0.01 * expected.size**0.5, 1e-30), nan=np.inf
    )


def side_by_side(cases):
    """One model of many, since starting the compilers takes longer than a small kernel does."""
    graph = helper.make_graph([], "all", [], [])
    inputs, expected = {}, {}
    for case in cases:
        prefix = f"{case.name}/"
        graph.MergeFrom(onnx.compose.add_prefix_graph(case.model.graph, prefix))
        inputs |= {prefix + name: array for name, array in case.inputs.items()}
        expected |= {prefix + name: array for name, array in case.expected.items()}
    return helper.make_model(graph, opset_imports=cases[0].model.opset_import), inputs, expected


class Workspace:
    """A folder, with a space in its name, in which commands run."""

    def __enter__(self):
        self.folder = tempfile.TemporaryDirectory(prefix="my models ")
        self.path = Path(self.folder.name)
        return self

    def __exit__(self, *unused):
        self.folder.cleanup()

    def call(self, *command, status=0, **options):
        """Returns standard output, or standard error where a failure is expected."""
        words = [str(word) for word in command]
        result = subprocess.run(
            words, cwd=self.path, capture_output=True, text=True, check=False, **options
        )
        assert result.returncode == status, (
            f"{words}: {result.returncode}\n{result.stdout}{result.stderr}"
        )
        return result.stderr if status else result.stdout

    def convc(self, command, model, *flags, name="model", **options):
        onnx.save(model, self.path / f"{name}.onnx")
        return self.call(TOOL, command, f"{name}.onnx", *flags, **options)

    def input_flags(self, inputs):
        flags = []
        for number, (name, array) in enumerate(inputs.items()):
            np.save(self.path / f"in{number}.npy", array)
            flags += ["--input", f"{name}=in{number}.npy"]
        return flags

    def run(self, model, inputs, *flags, outputs=None):
        names = outputs or [output.name for output in model.graph.output]
        files = [
            word for i, name in enumerate(names) for word in ("--output", f"{name}=out{i}.npy")
        ]
        self.convc("run", model, *self.input_flags(inputs), *files, *flags)
        return {name: np.load(self.path / f"out{i}.npy") for i, name in enumerate(names)}

    def verify(self, model, inputs, *flags):
        return self.convc("verify", model, *self.input_flags(inputs), *flags)

    def explain(self, model, *flags):
        return json.loads(self.convc("explain", model, "--json", *flags))

    def refusal(self, model, *flags):
        message = self.convc("compile", model, "-o", "out", *flags, status=2)
        assert not (self.path / "out").exists()
        return message


def peer_session(model):
    """ONNX Runtime's, with its optimisations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def peer_outputs(model, inputs):
    names = [output.name for output in model.graph.output]
    return dict(zip(names, peer_session(model).run(names, inputs), strict=True))


def differing(outputs, expected, bound=1e-4):
    """The names of outputs that are not equal, or for floats not within the bound."""

    def agrees(actual, wanted):
        if wanted.dtype.kind == "f":
            return relative_error(actual, wanted) <= bound
        return actual.dtype == wanted.dtype and np.array_equal(actual, wanted)

    return [name for name, actual in outputs.items() if not agrees(actual, expected[name])]
