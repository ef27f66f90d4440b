"""Random graphs against the reference, with guard pages and a poisoned workspace."""

import unittest

from random_graphs import RandomGraph
from support import Workspace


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
