"""Loops, branches and sizes that the data decides, on every target and through the C API."""

import re
import unittest

import numpy as np
from support import ROOT, Workspace, differing, floats, model_of, peer_outputs
from test_c_api import STRICT

TARGETS = ("reference", "host", "opencl", "arm", "cpp", "wasm")

# A loop that runs until its sum is large, with a branch in it, and a detector's last steps.
FLOW = model_of(
    """(float[1, 2, n] x, float limit, float[1, m, 4] boxes, float[1, 2, m] scores)
        => (float[1, 2, n] last, float[] sums, int64[] found, int64[] kept, float[] picked) {
        last, sums = Loop(most, yes, x) <body = trip (int64 i, bool go, float[1, 2, n] v)
                => (bool again, float[1, 2, n] next, float sum) {
            odd = Mod(i, two)
            is_odd = Cast <to = 9> (odd)
            next = If(is_odd) <
                then_branch = a () => (float[1, 2, n] c) { c = Conv <pads = [1, 1]> (v, w) },
                else_branch = b () => (float[1, 2, n] d) { d = Add(v, x) }>
            sum = ReduceL1 <keepdims = 0> (next)
            again = Less(sum, limit)
        }>
        high = Greater(scores, half)
        found = NonZero(high)
        kept = NonMaxSuppression(boxes, scores, most, half, half)
        rows = Gather <axis = 1> (kept, two)
        chosen = Gather <axis = 1> (boxes, rows)
        picked = Sigmoid(chosen)
    }""",
    most=np.int64(20),
    two=np.int64(2),
    yes=True,
    half=np.float32(0.5),
    w=floats(2, 2, 3),
)
SQUARES = model_of(
    """(int64 n) => (float[m] y) {
        counted = Range(zero, n, one)
        real = Cast <to = 1> (counted)
        shares = Softmax(real)
        y = Max(shares, unit)
    }""",
    zero=np.int64(0),
    one=np.int64(1),
    unit=np.float32(2),
)


def flow_inputs(length, limit, boxes, offset=0):
    return {
        "x": floats(1, 2, length),
        "limit": np.array(limit, np.float32),
        "boxes": floats(1, boxes, 4),
        "scores": floats(1, 2, boxes) + np.float32(offset),
    }


def counter(trips="n"):
    return model_of(
        f"""(int64 n) => (int64 y) {{
            y = Loop({trips}, "", n) <body = trip (int64 i, bool go, int64 v)
                => (bool again, int64 next) {{ again = Identity(go)  next = Add(v, i) }}>
        }}"""
    )


class Flow(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)

    def check(self, model, inputs, *flags, bound=1e-4):
        outputs = self.work.run(model, inputs, *flags)
        self.assertEqual(differing(outputs, peer_outputs(model, inputs), bound), [])
        return outputs

    def test_every_target_agrees_with_onnx_runtime(self):
        for target in TARGETS:
            with self.subTest(target):
                outputs = self.check(FLOW, flow_inputs(9, 500, 40), "--target", target)
                self.assertTrue(2 < len(outputs["sums"]) < 20 and len(outputs["kept"]) > 2)

    def test_a_detector_may_find_nothing(self):
        for target in TARGETS[:3]:
            with self.subTest(target):
                outputs = self.check(FLOW, flow_inputs(300, 0, 7, -9), "--target", target)
                self.assertEqual(outputs["picked"].shape, (1, 0, 4))

    def test_verify_follows_every_trip(self):
        for flags in ([], ["--dtype", "f16"], ["--target", "opencl"], ["--threads", 2]):
            with self.subTest(flags):
                report = self.work.verify(FLOW, flow_inputs(9, 500, 40), *flags)
                self.assertRegex(report, r"direct .* ok\n(.*\n)*.*5 of 5 outputs passed")

    def test_explain_and_bench_take_loops(self):
        inputs = self.work.input_flags(flow_inputs(9, 500, 40))
        self.assertIn("begin loop", self.work.convc("explain", FLOW))
        self.assertRegex(self.work.convc("bench", FLOW, *inputs), r"\d ms")

    def test_a_loop_may_have_no_trips(self):
        for trips in (0, -3, 1, 1000):
            self.check(counter(), {"n": np.array(trips)})

    def test_a_loop_past_the_limit_fails(self):
        for trips, n in (("n", 2**40), ('""', 1)):
            message = self.work.convc(
                "run", counter(trips), "--input", f"n={n}", "--output", "y=y.npy", status=2
            )
            self.assertRegex(message, '"y".*trips')

    def test_a_branch_that_the_sizes_do_not_suit_fails_only_when_taken(self):
        model = model_of(
            """(bool c, float[n] a, float[m] b) => (float[] y) {
                y = If(c) <then_branch = p () => (float[] t) { t = Add(a, b) },
                           else_branch = q () => (float[] e) { e = Neg(b) }>
            }"""
        )
        inputs = {"c": np.array(False), "a": floats(3), "b": floats(5)}
        self.check(model, inputs)
        flags = self.work.input_flags(inputs | {"c": np.array(True)})
        message = self.work.convc("run", model, *flags, "--output", "y=y.npy", status=2)
        self.assertRegex(message, "Add.* 3.* 5")

    def test_each_result_has_its_own_type(self):
        model = model_of(
            """(int64[2] i, float d, float16[2] v, bool c, float[4] x) => (hot, a, b, item) {
                hot = OneHot(i, d, v)
                a, b = If(c) <then_branch = t () => (p, q) { p = Neg(v)  q = Neg(x) },
                              else_branch = e () => (r, s) { r = Abs(v)  s = Abs(x) }>
                list = SequenceConstruct(v, a)
                item = ConcatFromSequence <axis = 0> (list)
            }"""
        )
        outputs = self.work.convc("info", model).split("Outputs:")[1]
        self.assertEqual(re.findall(r"f\d\d", outputs)[:4], ["f16", "f16", "f32", "f16"])

    def test_a_run_says_what_room_it_needs_and_a_session_makes_it(self):
        for target in ("host", "opencl"):
            with self.subTest(target):
                self.work.convc("compile", SQUARES, "-o", target, "--target", target)
                app = [ROOT / "tests/models/flow_app.c", f"{target}/libmodel.a"]
                self.work.call(*STRICT, f"-I{target}", *app, "-lm", "-ldl", "-pthread", "-o", "app")
                lines = self.work.call("./app").splitlines()
                counts = (3, 1000000, 0, 5)
                self.assertEqual(lines[:4], [f"session: 0 {n} {2 * n}" for n in counts])
                self.assertEqual(lines[4:], ["plain: 6 1000000 0", "plain: 0 1000000 2000000"])

    def test_random_numbers_follow_the_seed_alone(self):
        model = model_of("(float[n] x) => (float[n] y) { y = RandomUniformLike(x) }")
        inputs = {"x": floats(50000)}
        first = self.work.run(model, inputs, "--seed", 7)["y"]
        for flags in [("--threads", 2), *(("--target", target) for target in TARGETS)]:
            again = self.work.run(model, inputs, "--seed", 7, *flags)["y"]
            self.assertTrue(np.array_equal(again, first), flags)
        self.assertLess(np.mean(self.work.run(model, inputs, "--seed", 8)["y"] == first), 0.001)
