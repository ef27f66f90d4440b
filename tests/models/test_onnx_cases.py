"""The operator cases that the onnx package generates, and the project's own."""

import functools
import os
import re
import unittest
import warnings
from collections import defaultdict

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from support import ROOT, Workspace, differing, side_by_side

TYPES = {"FLOAT", "FLOAT16", "DOUBLE", "BOOL"}
TYPES |= {f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}

# Inputs from these positions on decide a size or an axis, so they become constants.
FIRST_SIZE_INPUT = dict.fromkeys(["ConstantOfShape", "Range", "MelWeightMatrix"], 0)
FIRST_SIZE_INPUT |= dict.fromkeys(["BlackmanWindow", "HammingWindow", "HannWindow"], 0)
FIRST_SIZE_INPUT |= dict.fromkeys(["Expand", "Pad", "Reshape", "Resize", "Slice", "Split"], 1)
FIRST_SIZE_INPUT |= dict.fromkeys(["Squeeze", "Tile", "Unsqueeze", "Upsample", "Dropout"], 1)
FIRST_SIZE_INPUT |= dict.fromkeys(["AffineGrid", "Col2Im", "CumProd", "CumSum", "DFT", "Shape"], 1)
FIRST_SIZE_INPUT |= {"MaxUnpool": 2}
SIZE_NAMES = {"axes", "shape", "size", "frame_step", "frame_length"}

MANUAL = (ROOT / "docs/operators.md").read_text()
# The manual gives the reason for each.
EXPECTED_TO_DIFFER = set(re.findall(r"`(test_\w+)`", MANUAL))
# These expect the numbers of one generator.
RANDOM = re.compile("test_bernoulli|test_training_dropout")


def documented_operators():
    table = MANUAL.split("\n## ")[0]
    return set(re.findall(r"`([A-Z]\w+)`", "".join(re.findall(r"\n\|.*", table))))


def graphs_in(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def types_in(graph):
    for port in [*graph.input, *graph.output]:
        yield port.type.tensor_type.elem_type
    for node in graph.node:
        yield from (a.i for a in node.attribute if a.name == "to")


def applies(case, operators):
    graph = case.model.graph
    nodes = [node for inner in graphs_in(graph) for node in inner.node]
    return (
        not RANDOM.match(case.name)
        and all(node.op_type in operators and not node.domain for node in nodes)
        and all(TensorProto.DataType.Name(kind) in TYPES for kind in types_in(graph))
    )


def arrays_by_name(ports, values):
    return {
        port.name: numpy_helper.to_array(v) if isinstance(v, TensorProto) else np.asarray(v)
        for port, v in zip(ports, values, strict=True)
    }


class Case:
    def __init__(self, generated):
        self.name, self.model = generated.name, generated.model
        graph = self.model.graph
        inputs, outputs = generated.data_sets[0]
        self.inputs = arrays_by_name(graph.input, inputs)
        self.expected = arrays_by_name(graph.output, outputs)
        sizes = SIZE_NAMES.union(
            *(n.input[FIRST_SIZE_INPUT.get(n.op_type, 99) :] for n in graph.node)
        )
        if "window_expanded" in self.name or "symmetric_expanded" in self.name:
            sizes.add("x")  # its length
        for name in sizes & self.inputs.keys():
            graph.initializer.append(numpy_helper.from_array(self.inputs.pop(name), name))

    def bound(self):
        arrays = [*self.inputs.values(), *self.expected.values()]
        return 2e-3 if any(array.dtype == np.float16 for array in arrays) else 1e-4


@functools.cache
def applicable_cases():
    with warnings.catch_warnings(action="ignore"):
        generated = collect_testcases(None)
    operators = documented_operators()
    return [Case(case) for case in generated if applies(case, operators)]


def rotating_slice(cases):
    """The part that CONVC_TEST_SLICE names. Neighbours mostly have one opset, and share a model."""
    first, parts = map(int, os.environ.get("CONVC_TEST_SLICE", "0 1").split())
    start, end = (len(cases) * (first % parts + side) // parts for side in (0, 1))
    return cases[start:end]


def check_cases(test, cases, targets):
    batches = defaultdict(list)
    for number, case in enumerate(cases):
        if case.name not in EXPECTED_TO_DIFFER:
            batches[case.model.opset_import[0].version, case.bound(), number // 100].append(case)
    for (_, bound, _), together in batches.items():
        model, inputs, expected = side_by_side(together)
        for target in targets:
            with test.subTest(together[0].name, target=target), Workspace() as work:
                outputs = work.run(model, inputs, "--target", target)
                test.assertEqual(differing(outputs, expected, bound), [])


class OnnxCases(unittest.TestCase):
    def test_every_case_passes_on_the_reference(self):
        check_cases(self, applicable_cases(), ["reference"])

    def test_the_manual_gives_the_count(self):
        self.assertIn(f"{len(applicable_cases()) - len(EXPECTED_TO_DIFFER):,} of", MANUAL)

    def test_the_first_case_of_each_operator_passes_compiled(self):
        single = [case for case in applicable_cases() if len(case.model.graph.node) == 1]
        firsts = {case.model.graph.node[0].op_type: case for case in reversed(single)}
        check_cases(self, list(firsts.values()), ["host"])

    def test_each_listed_case_really_differs(self):
        listed = [case for case in applicable_cases() if case.name in EXPECTED_TO_DIFFER]
        self.assertEqual({case.name for case in listed}, EXPECTED_TO_DIFFER)
        for case in listed:
            with self.subTest(case.name), Workspace() as work:
                outputs = work.run(case.model, case.inputs, "--target", "reference")
                self.assertNotEqual(differing(outputs, case.expected), [])


class OwnCases(unittest.TestCase):
    def check_folder(self, folder, count):
        paths = sorted((ROOT / "tests/cases" / folder).glob("*.onnx"))
        self.assertEqual(len(paths), count)
        for path in paths:
            model, arrays = onnx.load(path), np.load(path.with_suffix(".npz"))
            inputs = {port.name: arrays[port.name] for port in model.graph.input}
            for target in ("reference", "host"):
                with self.subTest(path.stem, target=target), Workspace() as work:
                    outputs = work.run(model, inputs, "--target", target)
                    self.assertEqual(differing(outputs, arrays, 1e-5), [])

    def test_graphs_that_are_easy_to_get_wrong(self):
        self.check_folder("graphs", 12)

    def test_operators_that_are_easy_to_get_wrong(self):
        self.check_folder("operators", 7)
