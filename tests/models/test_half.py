"""Whole models whose weights and inner tensors are F16."""

import re
import unittest

import numpy as np
from support import Workspace, floats, model_of, relative_error

BLOCK = """(TYPE[1,3,24,20] x) => (TYPE[1,10] y) {
  a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, stem, bias)
  b = Relu(a)
  c = Conv<pads=[1,1,1,1]>(b, dense)
  d = Add(c, b)
  e = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(d)
  f = Conv<group=32, pads=[1,1,1,1]>(e, depthwise)
  g = Concat<axis=1>(f, d)
  h = GlobalAveragePool(g)
  i = Flatten(h)
  j = Gemm(i, head)
  y = Softmax(j)
}"""
WEIGHTS = {
    "stem": floats(32, 3, 3, 3) / 5,
    "bias": floats(32),
    "dense": floats(32, 32, 3, 3) / 17,
    "depthwise": floats(32, 1, 3, 3) / 3,
    "head": floats(64, 10) / 16,
}
PICTURE = floats(1, 3, 24, 20)


def block(dtype=np.float32):
    text = BLOCK.replace("TYPE", "float" if dtype == np.float32 else "float16")
    return model_of(text, **{name: array.astype(dtype) for name, array in WEIGHTS.items()})


def scaled_twice(first, second):
    return model_of(
        """(float[1,8,6,6] x) => (float[1,8,6,6] y) {
          a = Conv(x, first)
          b = Relu(a)
          y = Conv(b, second)
        }""",
        first=floats(8, 8, 1, 1) * np.float32(first),
        second=floats(8, 8, 1, 1, seed=1) * np.float32(second),
    )


def advice_in(message):
    return [
        word for node in re.findall(r"--keep-f32 (\S+)", message) for word in ("--keep-f32", node)
    ]


class Half(unittest.TestCase):
    def test_an_f32_model_is_near_its_f32_result_and_keeps_its_types(self):
        with Workspace() as work:
            exact = work.run(block(), {"x": PICTURE}, "--target", "reference")["y"]
            half = work.run(block(), {"x": PICTURE}, "--dtype", "f16")["y"]
            self.assertTrue(1e-5 < relative_error(half, exact) < 2e-3)

    def test_every_step_verifies_on_each_kind_of_target(self):
        for flags in (
            ["--threads", 2],
            ["--target", "cpp"],
            ["--target", "arm-neon"],
            ["--target", "arm-neon-f16", "--precision", "fast"],
        ):
            with self.subTest(flags), Workspace() as work:
                work.verify(block(), {"x": PICTURE}, "--dtype", "f16", *flags)

    def test_an_f16_model_takes_and_gives_f16(self):
        inputs = {"x": PICTURE.astype(np.float16)}
        with Workspace() as work:
            exact = work.run(block(), {"x": PICTURE}, "--target", "reference")["y"]
            for flags in ([], ["--dtype", "f32"], ["--keep-f32", "a"]):
                half = work.run(block(np.float16), inputs, *flags)["y"]
                self.assertLess(relative_error(half, exact.astype(np.float16)), 3e-3, flags)

    def test_casts_and_views_at_the_ports_convert(self):
        model = model_of("""(float16[2,12] x, float[2,12] z) => (float[4,6] y, float16[12,2] w) {
          shape = Constant<value_ints=[4,6]>()
          a = Reshape(x, shape)
          y = Cast<to=1>(a)
          b = Cast<to=10>(z)
          w = Transpose(b)
        }""")
        x, z = floats(2, 12).astype(np.float16), floats(2, 12, seed=1)
        with Workspace() as work:
            outputs = work.run(model, {"x": x, "z": z})
        self.assertEqual(relative_error(outputs["y"], x.reshape(4, 6).astype(np.float32)), 0)
        self.assertEqual(relative_error(outputs["w"], z.T.astype(np.float16)), 0)

    def test_stored_weights_are_half_the_size(self):
        sizes = []
        with Workspace() as work:
            for dtype in ("f32", "f16"):
                work.convc("compile", block(), "--dtype", dtype, "--no-embed", "-o", dtype)
                sizes.append((work.path / dtype / "model.weights").stat().st_size)
        stem = WEIGHTS["stem"].nbytes + WEIGHTS["bias"].nbytes  # which stays in F32
        self.assertAlmostEqual((sizes[1] - stem) / (sizes[0] - stem), 0.5, delta=0.005)

    def test_statistics_do_not_overflow(self):
        model = model_of(
            """(float16[1,4,40,40] x) => (float16[1,4,40,40] y, float16[1,4,40,40] z) {
              y = InstanceNormalization(x, ones, ones)
              a = Mul(x, x)
              b = ReduceMean(a, axes)
              c = Sqrt(b)
              z = Div(x, c)
            }""",
            ones=np.ones(4, np.float16),
            axes=[2, 3],
        )
        inputs = {"x": (floats(1, 4, 40, 40) * 5000).astype(np.float16)}
        with Workspace() as work:
            work.verify(model, inputs)
            for name, output in work.run(model, inputs).items():
                self.assertAlmostEqual(output.astype(np.float32).std(), 1, delta=0.01, msg=name)

    def test_verify_names_a_tensor_that_does_not_fit_and_its_advice_helps(self):
        for size, first, second in ((1e3, 1e2, 1e-3), (1e-4, 1e-4, 1e4)):
            model, inputs = scaled_twice(first, second), {"x": floats(1, 8, 6, 6) * size}
            with self.subTest(size), Workspace() as work:
                flags = [*work.input_flags(inputs), "--dtype", "f16"]
                message = work.convc("verify", model, *flags, status=1)
                self.assertRegex(message, 'tensor "b" of node "a" .* does not fit F16')
                work.convc("verify", model, *flags, *advice_in(message))

    def test_verify_names_the_node_that_loses_the_most(self):
        model = model_of(
            """(float[1,8,6,6] x) => (float[1,8,6,6] y) {
              a = Conv(x, mix, far)
              b = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)
              y = Sub(b, a)
            }""",
            mix=floats(8, 8, 1, 1),
            far=np.full(8, 2048, np.float32),
        )
        with Workspace() as work:
            message = work.convc("verify", model, "--dtype", "f16", status=1)
            work.convc("verify", model, "--dtype", "f16", *advice_in(message))

    def test_weights_that_do_not_fit_stay_in_f32(self):
        with Workspace() as work:
            inputs = {"x": floats(1, 8, 6, 6) / 1e4}
            work.verify(scaled_twice(1e6, 1e-3), inputs, "--dtype", "f16")

    def test_keep_f32_is_checked(self):
        with Workspace() as work:
            flags = ["--keep-f32", "nothing", "--dtype", "f16"]
            self.assertIn('"nothing": the model has no such node', work.refusal(block(), *flags))
            self.assertIn("needs --dtype f16", work.refusal(block(), "--keep-f32", "a"))
