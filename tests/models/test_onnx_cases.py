"""Every case of ONNX's test data whose operators and types --whole has, and the project's own."""

import os
import re
import unittest
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from support import ROOT, Workspace, relative_error, side_by_side

DATA = Path(os.environ.get("CONVC_ONNX_TESTDATA", "/usr/share/libonnx-testdata/data"))
TYPES = {TensorProto.FLOAT, TensorProto.UINT8, TensorProto.INT8, TensorProto.INT32}
TYPES |= {TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.DOUBLE}

# Inputs from these positions on decide a size, so they become constants.
FIRST_SIZE_INPUT = {"ConstantOfShape": 0, "Range": 0, "Dropout": 1}
FIRST_SIZE_INPUT |= dict.fromkeys(["Expand", "Pad", "Reshape", "Resize", "Slice", "Split"], 1)
FIRST_SIZE_INPUT |= dict.fromkeys(["Squeeze", "Tile", "Unsqueeze", "Upsample", "ReduceSum"], 1)

# docs/operators.md gives the reason for each.
EXPECTED_TO_DIFFER = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/operators.md").read_text()))


def documented_operators():
    table = (ROOT / "docs/operators.md").read_text().split("\n## ")[0]
    return set(re.findall(r"`([A-Z]\w+)`", "".join(re.findall(r"\n\|.*", table))))


class Case:
    def __init__(self, folder):
        self.name = folder.name
        self.model = onnx.load(folder / "model.onnx")
        self.folder = folder / "test_data_set_0"

    def applies(self, operators):
        graph = self.model.graph
        return all(node.op_type in operators and not node.domain for node in graph.node) and all(
            port.type.tensor_type.elem_type in TYPES for port in [*graph.input, *graph.output]
        )

    def load(self):
        graph = self.model.graph

        def arrays(kind, ports):
            return {
                port.name: numpy_helper.to_array(onnx.load_tensor(self.folder / f"{kind}_{i}.pb"))
                for i, port in enumerate(ports)
            }

        stored = {tensor.name for tensor in graph.initializer}
        self.inputs = arrays("input", [port for port in graph.input if port.name not in stored])
        self.expected = arrays("output", graph.output)
        for node in graph.node:
            for name in node.input[FIRST_SIZE_INPUT.get(node.op_type, 99) :]:
                self.make_constant(name)
        if "window" in self.name:
            self.make_constant("x")  # its length

    def make_constant(self, name):
        if name in self.inputs:
            array = numpy_helper.from_array(self.inputs.pop(name), name)
            self.model.graph.initializer.append(array)


def applicable_cases():
    operators = documented_operators()
    found = [Case(model.parent) for model in sorted(DATA.glob("*/*/model.onnx"))]
    cases = [case for case in found if case.applies(operators)]
    for case in cases:
        case.load()
    assert len(cases) - len(EXPECTED_TO_DIFFER) > 600
    return cases


def check_cases(test, cases, targets):
    by_opset = defaultdict(list)
    for case in cases:
        if case.name not in EXPECTED_TO_DIFFER:
            by_opset[case.model.opset_import[0].version].append(case)
    for opset, together in by_opset.items():
        model, inputs, expected = side_by_side(together)
        for target in targets:
            with test.subTest(opset=opset, target=target), Workspace() as work:
                outputs = work.run(model, inputs, "--target", target)
                wrong = [n for n, e in expected.items() if relative_error(outputs[n], e) > 1e-4]
                test.assertEqual(wrong, [])


class OnnxCases(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cases = applicable_cases()

    def test_every_case_passes_on_the_reference_and_compiled(self):
        check_cases(self, self.cases, ("reference", "host"))

    def test_each_listed_case_really_differs(self):
        listed = [case for case in self.cases if case.name in EXPECTED_TO_DIFFER]
        self.assertEqual({case.name for case in listed}, EXPECTED_TO_DIFFER)
        for case in listed:
            with self.subTest(case.name), Workspace() as work:
                if "convc would refuse" in work.convc("info", case.model):
                    continue
                outputs = work.run(case.model, case.inputs, "--target", "reference")
                errors = [relative_error(outputs[n], e) for n, e in case.expected.items()]
                self.assertGreater(max(errors), 1e-4)


class OwnCases(unittest.TestCase):
    def test_graphs_that_are_easy_to_get_wrong(self):
        paths = sorted((ROOT / "tests/cases/graphs").glob("*.onnx"))
        self.assertEqual(len(paths), 12)
        for path in paths:
            arrays = dict(np.load(path.with_suffix(".npz")))
            for target in ("reference", "host"):
                with self.subTest(path.stem, target=target), Workspace() as work:
                    outputs = work.run(onnx.load(path), {"x": arrays["x"]}, "--target", target)
                    for name, output in outputs.items():
                        self.assertLess(relative_error(output, arrays[name]), 1e-5, name)
