"""Random graphs against the reference, with guard pages and a poisoned workspace."""

import unittest

import numpy as np
from random_graphs import RandomGraph
from random_programs import RandomProgram
from support import Workspace, differing, floats, model_of, peer_outputs


class RandomGraphs(unittest.TestCase):
    def check(self, seed, target, kind=RandomGraph):
        graph = kind(seed)
        typical = "x=" + ",".join(map(str, graph.shape))
        with self.subTest(seed=seed, target=target), Workspace() as work:
            flags = ["--typical", typical, "--target", target, "--threads", 2 + seed % 3]
            report = work.verify(graph.model(), {"x": graph.input()}, *flags)
            self.assertIn(f"{len(graph.outputs)} of {len(graph.outputs)} outputs passed", report)

    def test_on_this_cpu(self):
        for seed in (*range(10), 49, 157):  # a pad that wraps, and a sum of three terms in bands
            self.check(seed, "host")

    def test_on_arm_and_as_portable_code(self):
        self.check(12, "arm")
        self.check(1185, "cpp")  # the square root of a masked vector

    def test_with_loops_branches_and_sizes_from_the_data(self):
        for seed in (5, 9):
            self.check(seed, "host", RandomProgram)

    def test_the_reference_agrees_with_onnx_runtime(self):
        for seed in range(25):
            graph = RandomProgram(seed)
            model, inputs = graph.model(), {"x": graph.input()}
            flags = ["--typical", ",".join(map(str, graph.shape)), "--target", "reference"]
            with self.subTest(seed=seed), Workspace() as work:
                outputs = work.run(model, inputs, *flags)
                self.assertEqual(differing(outputs, peer_outputs(model, inputs)), [])

    def test_long_products_whose_terms_all_round_the_same_way(self):
        text = """(float[64,K] a, float[K,72] b, float[7,1901] c, float[1901,40] d) => (y, z) {
            y = MatMul(a, b) z = MatMul(c, d) }"""
        shapes = {"a": (64, 5001), "b": (5001, 72), "c": (7, 1901), "d": (1901, 40)}
        inputs = {name: np.full(shape, 0.7726, np.float32) for name, shape in shapes.items()}
        for target in ("host", "opencl"):
            with self.subTest(target=target), Workspace() as work:
                flags = ["--target", target, "--typical", "a=64,16", "--typical", "b=16,72"]
                report = work.verify(model_of(text), inputs, *flags)
                self.assertIn("2 of 2 outputs passed", report)

    def test_parts_of_a_panel_that_ends_within_a_vector(self):
        text = """(float[N,T,40] x) => (y) { a = Transpose<perm=[0,2,1]>(x)
            b = Conv<group=2, strides=[2]>(a, w) y = Transpose<perm=[0,2,1]>(b) }"""
        plan = "algorithm=direct lanes=4 parts=2 vectors=3 register_width=2 block_width=64 "
        plan += "copy_input=1 panels_inside=1 unroll_steps=2"
        with Workspace() as work:
            model, inputs = model_of(text, w=floats(24, 20, 3)), {"x": floats(2, 65, 40)}
            report = work.verify(model, inputs, "--target", "x86-avx2", "--set", plan)
        self.assertIn("1 of 1 outputs passed", report)

    def test_a_row_whose_middle_falls_within_a_register(self):
        text = """(float[1,200,36] x) => (y) { a = Transpose<perm=[0,2,1]>(x)
            b = ConvTranspose<strides=[2], pads=[1,1]>(a, w) y = Transpose<perm=[0,2,1]>(b) }"""
        model, inputs = model_of(text, w=floats(36, 4, 4)), {"x": floats(1, 200, 36)}
        for width in (5, 7):
            plan = f"algorithm=direct lanes=4 vectors=2 fold_phases=1 register_width={width}"
            with self.subTest(width), Workspace() as work:
                self.assertIn("1 of 1 outputs passed", work.verify(model, inputs, "--set", plan))
