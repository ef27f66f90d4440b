"""A model in tiles gives the whole result, within the workspace that it was given."""

import re
import unittest

import numpy as np
from support import Workspace, differing, floats, model_of, peer_outputs
from test_streams import Chain


def small_unet(sizes="H,W"):
    text = f"""(float[1,3,{sizes}] x) => (y, z) {{
        a = Conv<pads=[1,1,1,1]>(x, w0)
        b = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)
        c = Conv<pads=[1,1,1,1]>(b, w1)
        d = Resize<mode="linear">(c, "", twice)
        e = Concat<axis=1>(a, d)
        f = Conv<pads=[2,2,2,2], dilations=[2,2]>(e, w2)
        y = DepthToSpace<blocksize=2>(f)
        z = Conv<pads=[1,1,1,1]>(c, w1)
    }}"""
    shapes = [(8, 3, 3, 3), (8, 8, 3, 3), (4, 16, 3, 3)]
    weights = {f"w{i}": floats(*shape) / 8 for i, shape in enumerate(shapes)}
    return model_of(text, twice=np.float32([1, 1, 2, 2]), **weights)


def gated_net():
    text = """(float[1,3,H,W] x) => (y, summary) {
        a = Conv<pads=[1,1,1,1]>(x, w0)
        mean = GlobalAveragePool(a) gate = Sigmoid(mean) b = Mul(a, gate)
        c = Conv<strides=[2,2]>(b, w1)
        d = Tanh(c)
        peak = GlobalMaxPool(d) least = ReduceMin(x) e = Div(d, peak) f = Sub(e, least)
        g = ConvTranspose<strides=[2,2]>(f, w2) y = Identity(g)
        means = GlobalAveragePool(g) summary = Flatten(means)
    }"""
    shapes = [(8, 3, 3, 3), (8, 8, 3, 3), (8, 2, 2, 2)]
    weights = {f"w{i}": floats(*shape) / 8 for i, shape in enumerate(shapes)}
    return model_of(text, **weights)


def sloping(*shape):
    """No two tiles of it have the same mean."""
    rows, columns = (np.linspace(-1, 2, size, dtype=np.float32) for size in shape[2:])
    return floats(*shape) + rows[:, None] + columns


class Tiles(unittest.TestCase):
    def workspace_of(self, report):
        return int(re.search(r"also passed in tiles, with a workspace of (\d+) bytes", report)[1])

    def test_the_least_workspace_that_the_error_names_does(self):
        model, inputs = small_unet("122,150"), {"x": floats(1, 3, 122, 150)}
        with Workspace() as work:
            message = work.refusal(model, "--max-workspace", "1kB")
            least = int(
                re.search(r'1000 is too little, since node ".*; (\d+) would do', message)[1]
            )
            report = work.verify(model, inputs, "--max-workspace", least * 11 // 10, "--threads", 2)
        self.assertLessEqual(self.workspace_of(report), 2 * least)

    def test_a_named_limit_does_even_where_it_brings_another_plan(self):
        text = """(float[1,16,H,W] x) => (y) { a = Conv<pads=[1,1,1,1]>(x, w)
            b = Conv<pads=[1,1,1,1]>(a, w) y = ReduceMean(b, rows) }"""
        model = model_of(text, w=floats(16, 16, 3, 3), rows=np.int64([2]))
        flags = ["--typical", "1,16,60,200", "--target", "x86-avx2", "--max-workspace"]
        with Workspace() as work:
            least = re.search(r"(\d+) would do", work.refusal(model, *flags, "1kB"))[1]
            self.assertIn("libmodel.a", work.convc("compile", model, "-o", "out", *flags, least))

    def test_within_the_limit(self):
        with Workspace() as work:
            report = work.verify(
                small_unet(), {"x": floats(1, 3, 202, 260)}, "--max-workspace", "1M"
            )
        self.assertLessEqual(self.workspace_of(report), 1e6)

    def test_a_tight_limit_keeps_a_skip_connection_out_of_its_concatenation(self):
        def copies(*flags):
            steps = work.explain(small_unet(), "--typical", "1,3,2000,2000", *flags)["steps"]
            return sum(step["nodes"] == ["e"] for step in steps)

        with Workspace() as work:
            self.assertEqual(copies(), 0)
            self.assertEqual(copies("--max-workspace", "1M"), 1)

    def test_a_typical_picture_too_large_for_one_piece(self):
        with Workspace() as work:
            flags = ("--typical", "1,3,20000,30000", "--max-workspace", "8M")
            self.assertIn("receptive field", work.convc("explain", small_unet(), *flags))

    def test_on_opencl(self):
        flags = ("--max-workspace", "300k", "--target", "opencl")
        with Workspace() as work:
            report = work.verify(small_unet(), {"x": floats(1, 3, 84, 90)}, *flags)
        self.assertLessEqual(self.workspace_of(report), 3e5)

    def test_random_long_signals(self):
        for seed in (5, 6):
            chain = Chain(seed)
            with self.subTest(seed=seed), Workspace() as work:
                report = work.verify(chain.model(), chain.inputs(20011), "--max-workspace", "1M")
                self.assertLessEqual(self.workspace_of(report), 1e6)

    def test_a_node_that_needs_the_whole_image_is_named(self):
        text = """(float[1,8,500,500] x) => (y) { a = Conv(x, w) mean = GlobalAveragePool(a)
            b = Sub(a, mean) flat = Flatten(b) y = ArgMax<axis=1>(flat) }"""
        with Workspace() as work:
            message = work.refusal(model_of(text, w=floats(8, 8, 3, 3)), "--max-workspace", "1M")
        self.assertRegex(message, r'cannot be cut along axis 3: .*node "flat".*; \d+ would do')

    def compare_with_whole(self, model, x, limit, *flags):
        flags = ("--typical", ",".join(map(str, x.shape)), "--max-workspace", limit, *flags)
        with Workspace() as work:
            outputs = work.run(model, {"x": x}, *flags)
        self.assertEqual(differing(outputs, peer_outputs(model, {"x": x})), [])

    def test_global_pools_that_wait_for_each_other(self):
        model, x = gated_net(), sloping(1, 3, 203, 261)
        self.compare_with_whole(model, x, 400_000)
        with Workspace() as work:
            report = work.verify(model, {"x": x}, "--max-workspace", "400k", "--threads", 2)
        self.assertLessEqual(self.workspace_of(report), 4e5)

    def test_an_output_that_is_all_pooled_on_opencl(self):
        text = """(float[1,3,H,W] x) => (y) { a = Conv(x, w)
            mean = GlobalAveragePool(a) b = Sub(a, mean) y = GlobalMaxPool(b) }"""
        model = model_of(text, w=floats(16, 3, 3, 3))
        self.compare_with_whole(model, sloping(1, 3, 90, 101), 200_000, "--target", "opencl")

    def test_a_pool_along_one_axis_leaves_the_longer_to_cut(self):
        text = """(float[1,2,H,W] x) => (y) { a = Conv<pads=[1,1,1,1]>(x, w)
            b = Softmax<axis=2>(a) y = Conv(b, v) }"""
        model = model_of(text, w=floats(16, 2, 3, 3), v=floats(2, 16, 1, 1))
        for sizes in ((4, 9001), (9001, 4)):
            with self.subTest(sizes):
                self.compare_with_whole(model, sloping(1, 2, *sizes), 300_000)

    def test_a_ramp_over_the_whole_image_is_not_local(self):
        text = """(float[1,1,T] x) => (y) { sizes = Shape(x) steps = Gather(sizes, two)
            length = Cast<to=1>(steps) places = Range(zero, length, one)
            ramp = Div(places, length) y = Add(x, ramp) }"""
        model = model_of(text, two=np.int64(2), zero=np.float32(0), one=np.float32(1))
        with Workspace() as work:
            self.assertIn("Along axis 2 the model is not local", work.convc("explain", model))

    def test_explain_gives_the_receptive_field_and_the_sizes(self):
        with Workspace() as work:
            report = work.convc("explain", small_unet(), "--typical", "1,3,64,64")
        self.assertRegex(
            report, r"axis 2 the receptive field is \d+, .* from 2, but only 1 in every 2"
        )

    def test_a_limit_that_is_no_size_is_refused(self):
        with Workspace() as work:
            self.assertIn(
                "expected a number of bytes", work.refusal(small_unet(), "--max-workspace", "lots")
            )


if __name__ == "__main__":
    unittest.main()
