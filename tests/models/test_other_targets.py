"""ONNX's cases and the edge values on every target, which is slow. CI takes a slice of them."""

import os
import unittest

from test_edge_values import assert_none, compiled_faults
from test_onnx_cases import applicable_cases, check_cases

TARGETS = ("opencl", "arm", "cpp", "wasm")
FIRST, PARTS = map(int, os.environ.get("CONVC_TEST_SLICE", "0 1").split())


class OtherTargets(unittest.TestCase):
    def test_every_case_passes(self):
        cases = applicable_cases()
        # Neighbours mostly have one opset, and so share a model.
        start, end = (len(cases) * (FIRST % PARTS + side) // PARTS for side in (0, 1))
        check_cases(self, cases[start:end], TARGETS)

    def test_every_edge_value_passes(self):
        for target in ("host", *TARGETS):
            with self.subTest(target):
                assert_none(compiled_faults(target, FIRST, PARTS))
