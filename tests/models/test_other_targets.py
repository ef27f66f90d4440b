"""ONNX's cases and the edge values on every target, which is slow. CI takes a slice of them."""

import os
import unittest

from test_edge_values import assert_none, compiled_faults
from test_onnx_cases import applicable_cases, check_cases, rotating_slice

TARGETS = ("host", "opencl", "arm", "cpp", "wasm")
FIRST, PARTS = map(int, os.environ.get("CONVC_TEST_SLICE", "0 1").split())


class OtherTargets(unittest.TestCase):
    def test_every_case_passes(self):
        check_cases(self, rotating_slice(applicable_cases()), TARGETS)

    def test_every_edge_value_passes(self):
        for target in TARGETS:
            with self.subTest(target):
                assert_none(compiled_faults(target, FIRST, PARTS))
