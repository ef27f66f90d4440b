"""With --layers, a model's kernels get their sizes and constants from the same graph."""

import json
import unittest

import numpy as np
import onnx
from support import ROOT, TOOL, Workspace, relative_error

CASES = ROOT / "tests/cases/graphs"


class KernelImport(unittest.TestCase):
    def check(self, name, kernel_input, left_to_the_app):
        """Runs the case's one kernel on what `kernel_input` makes of the model's input."""
        path = CASES / f"{name}.onnx"
        arrays = np.load(path.with_suffix(".npz"))
        with Workspace() as work:
            work.call(TOOL, "import", path, "-o", "out")
            steps = json.loads((work.path / f"out/{name}.graph.json").read_text())["steps"]
            self.assertEqual([step["op"] for step in steps if "op" in step], left_to_the_app)
            np.save(work.path / "x.npy", kernel_input(arrays["x"]))
            work.call(TOOL, "run", path, "--layers", "--input", "x.npy", "-o", "y.npy")
            expected = arrays[onnx.load(path).graph.output[0].name]
            self.assertLess(relative_error(np.load(work.path / "y.npy"), expected), 1e-5)

    @staticmethod
    def pooled(x):
        n, c, h, w = x.shape
        return x.reshape(n, c, h // 2, 2, w // 2, 2).max(axis=(3, 5))

    def test_a_window_that_begins_in_the_padding_is_dropped(self):
        pads = ((0, 0), (0, 0), (1, 0), (1, 0))
        self.check(
            "max_pool_last_window",
            lambda x: self.pooled(np.pad(x, pads, constant_values=-np.inf)),
            ["MaxPool"],
        )

    def test_stored_shapes_are_not_believed(self):
        self.check("stale_shapes", self.pooled, ["MaxPool"])

    def test_computed_weights_and_biases_are_folded(self):
        for name in ("weight_norm", "computed_bias"):
            with self.subTest(name):
                self.check(name, lambda x: x, [])

    def test_an_operator_that_is_left_to_the_app_is_printed_escaped(self):
        model = onnx.load(CASES / "max_pool_last_window.onnx")
        for node in model.graph.node:
            if node.op_type != "Conv":
                node.op_type = "Clear\x1b[2J"
        with Workspace() as work:
            onnx.save(model, work.path / "odd.onnx")
            said = work.call(TOOL, "import", "odd.onnx", "-o", "out")
        self.assertIn("Clear\\x1b[2J", said)
