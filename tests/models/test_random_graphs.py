"""Random graphs against the reference, with guard pages and a poisoned workspace."""

import unittest

from random_graphs import RandomGraph
from support import Workspace, floats, model_of


class RandomGraphs(unittest.TestCase):
    def check(self, seed, target):
        graph = RandomGraph(seed)
        typical = "x=" + ",".join(map(str, graph.shape))
        with self.subTest(seed=seed, target=target), Workspace() as work:
            flags = ["--typical", typical, "--target", target, "--threads", 2 + seed % 3]
            report = work.verify(graph.model(), {"x": graph.input()}, *flags)
            self.assertIn(f"{len(graph.outputs)} of {len(graph.outputs)} outputs passed", report)

    def test_on_this_cpu(self):
        for seed in (*range(12), 44, 49):  # a very long product, and a pad that wraps
            self.check(seed, "host")

    def test_on_arm_and_as_portable_code(self):
        self.check(12, "arm")
        self.check(13, "cpp")

    def test_parts_of_a_panel_that_ends_within_a_vector(self):
        text = """(float[N,T,40] x) => (y) { a = Transpose<perm=[0,2,1]>(x)
            b = Conv<group=2, strides=[2]>(a, w) y = Transpose<perm=[0,2,1]>(b) }"""
        plan = "algorithm=direct lanes=4 parts=2 vectors=3 register_width=2 block_width=64 "
        plan += "copy_input=1 panels_inside=1 unroll_steps=2"
        with Workspace() as work:
            model, inputs = model_of(text, w=floats(24, 20, 3)), {"x": floats(2, 65, 40)}
            report = work.verify(model, inputs, "--target", "x86-avx2", "--set", plan)
        self.assertIn("1 of 1 outputs passed", report)
