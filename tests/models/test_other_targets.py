"""ONNX's cases on the targets that are slow to build or to run. CI takes a slice of them."""

import os
import unittest

from test_onnx_cases import applicable_cases, check_cases

TARGETS = ("opencl", "arm", "cpp", "wasm")


class OtherTargets(unittest.TestCase):
    def test_every_case_passes(self):
        first, parts = map(int, os.environ.get("CONVC_TEST_SLICE", "0 1").split())
        cases = applicable_cases()
        # Neighbours mostly have one opset, and so share a model.
        start, end = (len(cases) * (first % parts + side) // parts for side in (0, 1))
        check_cases(self, cases[start:end], TARGETS)
