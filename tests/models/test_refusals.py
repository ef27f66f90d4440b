"""Models and flags that --whole refuses, and what it says."""

import unittest

import numpy as np
from onnx import helper
from support import Workspace, floats, model_of

VECTOR = "(float[4] x) => (float[4] y)"


class Refusals(unittest.TestCase):
    def assert_refused(self, model, phrases, *flags):
        with Workspace() as work:
            message = work.refusal(model, *flags)
        for phrase in phrases:
            self.assertIn(phrase, message)

    def test_one_message_lists_every_node_and_the_largest_part(self):
        model = model_of(f"{VECTOR} {{ a = Tan(x) b = Relu(a) c = Neg(b) d = Exp(c) y = Atan(d) }}")
        self.assert_refused(model, ['Tan node "a"', 'Atan node "y"', "--from a --to d"])

    def test_a_size_that_depends_on_data(self):
        model = model_of("(float[4] x, int64[2] s) => (float[a, b] y) { y = Reshape(x, s) }")
        self.assert_refused(model, ['Reshape node "y"', "depend"])

    def test_a_cycle(self):
        self.assert_refused(model_of(f"{VECTOR} {{ a = Add(x, y) y = Relu(a) }}"), ["cycle", '"a"'])

    def test_a_missing_tensor(self):
        self.assert_refused(model_of(f"{VECTOR} {{ y = Add(x, ghost) }}"), ['"y"', '"ghost"'])

    def test_sizes_that_disagree(self):
        self.assert_refused(
            model_of(f"{VECTOR} {{ y = Add(x, k) }}", k=floats(3)), ['Add node "y"', "3", "4"]
        )

    def test_a_constant_too_large_to_fold(self):
        model = model_of(
            f"""{VECTOR} {{ k = ConstantOfShape(s) e = Exp(k)
            t = ReduceSum <keepdims = 0> (e) y = Add(x, t) }}""",
            s=np.array([1 << 20, 1 << 20]),
        )
        self.assert_refused(model, ['"k"', "at most 2147483647"])

    def test_too_many_nodes(self):
        model = model_of(f"{VECTOR} {{ y = Relu(t100000) }}")
        model.graph.node.extend(
            helper.make_node("Neg", [f"t{i - 1}" if i else "x"], [f"t{i}"]) for i in range(100001)
        )
        self.assert_refused(model, ["100000 nodes"])

    def test_flags_that_do_not_fit_the_model(self):
        model = model_of(f"{VECTOR} {{ y = Relu(x) }}")
        for flags, phrase in (
            (["--shape", "z=4"], '"z"'),
            (["--shape", "x=4,4"], "axes"),
            (["--shape", "x=0"], "from 1"),
            (["--to", "nowhere"], '"nowhere"'),
            (["--pack", "later"], "load or build"),
        ):
            with self.subTest(flags=flags):
                self.assert_refused(model, [phrase], *flags)
