"""Whole models on OpenCL, which here is PoCL or Oclgrind, with tensor cores emulated."""

import os
import unittest

import numpy as np
from random_graphs import RandomGraph
from support import ROOT, Workspace, floats, model_of

OPENCL = ("--target", "opencl")


def environment(**variables):
    return {"env": {**os.environ, **variables}}


def small_network():
    """A stem, a residual block with a depthwise layer, a pool, a gate and a classifier."""
    text = """(float[N,3,H,W] x) => (y) {
        a = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w0)
        b = Relu(a)
        c = Conv<pads=[1,1,1,1]>(b, w1)
        d = Conv<group=32, pads=[1,1,1,1]>(c, w2)
        e = Add(b, d)
        f = MaxPool<kernel_shape=[2,2], strides=[2,2]>(e)
        g = GlobalAveragePool(e)
        h = Sigmoid(g)
        i = Mul(f, h)
        j = ReduceMax<keepdims=0>(i, axes)
        k = MatMul(j, w3)
        y = Softmax(k)
    }"""
    shapes = [(32, 3, 3, 3), (32, 32, 3, 3), (32, 1, 3, 3), (32, 100)]
    weights = {f"w{i}": floats(*shape) / 8 for i, shape in enumerate(shapes)}
    return model_of(text, axes=np.array([2, 3]), **weights)


class Opencl(unittest.TestCase):
    def verify_small(self, *flags, **variables):
        with Workspace() as work:
            inputs = work.input_flags({"x": floats(2, 3, 17, 22)})
            report = work.convc(
                "verify", small_network(), *inputs, *OPENCL, *flags, **environment(**variables)
            )
            self.assertIn("1 of 1 outputs passed", report)
            return report

    def test_on_any_device(self):
        self.assertNotIn("matrix", self.verify_small())

    def test_with_small_work_groups(self):
        for most in ("64", "1"):
            self.verify_small(POCL_MAX_WORK_GROUP_SIZE=most)

    def test_on_tensor_cores_in_f16_under_oclgrind(self):
        with Workspace() as work:
            log = work.path / "log"
            runner = f"oclgrind --data-races --local-mem-size 1000000 --log '{log}'"
            flags = ("--dtype", "f16", "--set", "algorithm=direct", "--runner", runner)
            report = self.verify_small(*flags, CONVC_OPENCL_TENSOR_CORES="emulated")
            self.assertIn("matrix", report)
            self.assertEqual(log.read_text(), "")

    def test_on_tensor_cores_in_f32_where_the_model_magnifies_errors(self):
        text = """(float[1,32,4,4] x) => (y) {
            a = Conv(x, w)
            b = Conv<pads=[1,1,1,1]>(x, near)
            y = Sub(a, b)
        }"""
        w = floats(8, 32, 1, 1)
        near = np.pad(w + floats(8, 32, 1, 1, seed=7) / 100, [(0, 0), (0, 0), (1, 1), (1, 1)])
        with Workspace() as work:
            flags = (*OPENCL, "--set=matrix_tile=1 algorithm=direct")
            emulated = environment(
                CONVC_OPENCL_TENSOR_CORES="emulated", POCL_WORK_GROUP_METHOD="loops"
            )
            report = work.convc("verify", model_of(text, w=w, near=near), *flags, **emulated)
        self.assertIn("Tensor cores for model: emulated", report)
        self.assertIn("1 of 1 outputs passed", report)

    def test_a_new_seed_reaches_a_kernel_that_kept_its_arguments(self):
        text = """(float[4] x) => (y) {
            noise = RandomUniform<shape=[1, 4, 3, 3]>()
            pooled = Conv(noise, w)
            y = Mul(pooled, x)
        }"""
        model = model_of(text, w=floats(1, 4, 3, 3))
        with Workspace() as work:
            ones = {"x": np.ones(4, np.float32)}
            expected = [work.run(model, ones, "--target=reference", "--seed", s) for s in (1, 2)]
            work.convc("compile", model, *OPENCL, "-o", ".")
            work.call(
                "cc", "-I.", ROOT / "tests/opencl/seed_app.c", "libmodel.a", "-lm", "-o", "app"
            )
            got = np.float32(work.call("./app", "1", "1", "2", "2", "1").split())
        first, second = (each["y"].flat[0] for each in expected)
        self.assertGreater(abs(first - second), 0.01)
        np.testing.assert_allclose(got, [first, first, second, second, first], atol=1e-5)

    def test_random_graphs(self):
        for seed in (1, 44):
            graph = RandomGraph(seed)
            with self.subTest(seed=seed), Workspace() as work:
                report = work.verify(graph.model(), {"x": graph.input()}, *OPENCL)
                self.assertIn(
                    f"{len(graph.outputs)} of {len(graph.outputs)} outputs passed", report
                )

    def test_pools_and_sums_at_sizes_that_fill_no_work_group(self):
        text = """(float[%s] x) => (a, b, c) {
            t = Conv(x, w)
            p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(t)
            a = Conv(p, v)
            b = ReduceSum(t, last)
            c = Softmax<axis=1>(t)
        }"""
        for sizes in ("N,3,H,W", "3,3,11,90"):
            model = model_of(
                text % sizes, w=floats(16, 3, 1, 1), v=floats(4, 16, 1, 1), last=np.array([3])
            )
            with self.subTest(sizes), Workspace() as work:
                report = work.verify(model, {"x": floats(3, 3, 11, 90)}, *OPENCL)
                self.assertIn("3 of 3 outputs passed", report)

    def test_weights_that_come_at_run_time(self):
        model = model_of(
            "(float[1,4,5,5] x, float[8,4,3,3] w) => (y) { y = Conv(x, w, b) }", b=floats(8)
        )
        with Workspace() as work:
            report = work.verify(model, {"x": floats(1, 4, 5, 5), "w": floats(8, 4, 3, 3)}, *OPENCL)
            self.assertIn("1 of 1 outputs passed", report)

    def test_an_apps_own_buffers(self):
        text = "(float[1,4,H,W] x) => (y) { a = Conv(x, w) b = Conv(a, w) y = Neg(b) }"
        model = model_of(text, w=np.ones((4, 4, 1, 1), np.float32))
        with Workspace() as work:
            flags = ("--typical", "x=1,4,2,2", "--no-embed", "--pack", "build", "-o", ".")
            work.convc("compile", model, *OPENCL, *flags)
            work.call(
                "cc", "-I.", ROOT / "tests/opencl/model_app.c", "libmodel.a", "-lm", "-o", "app"
            )
            lines = work.call("./app", "model.weights").splitlines()
        expected = [
            "no weights: 1 model: the weights are not in the archive",
            "prepare: 0",
            "small: 0 , last -16, arena kept",
            "large: 0 , last -16, arena grown",
            "small: 0 , last -16, arena kept",
            'misaligned: 5 model: "y" does not begin at a multiple of 16 bytes',
            'past the end: 6 model: "y" takes 64 bytes from element 8188 on',
            'in place: 10 model: output "y" overlaps input "x"',
            'shape: 3 model: output "y" has shape [1, 4, 2, 3]',
        ]
        for line, start in zip(lines, expected, strict=True):
            self.assertEqual(line[: len(start)], start)
