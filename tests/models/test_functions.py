"""The accuracy of activations and statistics, against double precision."""

import math
import unittest

import numpy as np
from support import Workspace, floats, model_of, relative_error

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


EXACT = {
    "Sigmoid": sigmoid,
    "Tanh": np.tanh,
    "Erf": erf,
    "Exp": np.exp,
    "Log": np.log,
    "Gelu": lambda x: x * erfc(-x / 2**0.5) / 2,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Celu": lambda x: np.where(x < 0, np.expm1(x), x),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Relu": lambda x: np.maximum(x, 0),
}
RARER = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Sinh": np.sinh,
    "Tan": np.tan,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Softsign": lambda x: x / (1 + np.abs(x)),
}
TARGETS = ("host", "arm", "cpp", "opencl")


def every_magnitude():
    bits = np.arange(0, 0x7F800000, 20011, dtype=np.uint32).view(np.float32)
    return np.concatenate(
        [bits, -bits, np.linspace(-20, 20, 40001, dtype=np.float32), [np.float32("nan")]]
    )


class Functions(unittest.TestCase):
    def assert_accurate(self, actual, exact, x, slack=0):
        fits = np.isfinite(exact.astype(np.float32))
        np.testing.assert_array_equal(actual[~fits], exact[~fits].astype(np.float32))
        errors = (np.abs(actual - exact) - slack)[fits] / np.maximum(np.abs(exact[fits]), 0.01)
        self.assertLessEqual(errors.max(), 2e-6, x[fits][errors.argmax()])

    def test_activations_are_accurate_over_the_whole_range_and_keep_nan(self):
        x = every_magnitude()
        outputs = ", ".join(f"float[n] y{name}" for name in EXACT)
        body = " ".join(f"y{name} = {name}(x)" for name in EXACT)
        model = model_of(f"(float[{x.size}] x) => ({outputs}) {{ {body} }}")
        for target in TARGETS:
            with Workspace() as work:
                results = work.run(model, {"x": x}, "--target", target)
            for name, function in EXACT.items():
                with self.subTest(name, target=target), np.errstate(all="ignore"):
                    self.assert_accurate(results[f"y{name}"], function(x.astype(np.float64)), x)

    def test_the_rarer_functions_are_accurate_also_near_their_poles_and_ends(self):
        marks = np.float32([1, -1, 88.72, 89.41, *(np.pi / 2 * np.array([1, 2, 3, -161, 4001]))])
        near = (marks.view("i4")[:, None] + np.arange(-99, 99, dtype="i4")).view("f4")
        x = np.concatenate([every_magnitude(), near.ravel()])
        body = " ".join(f"{name.lower()} = {name}(x)" for name in RARER)
        model = model_of(f"(float[n] x) => ({', '.join(RARER).lower()}) {{ {body} }}", 29)
        for target in ("host", "opencl"):
            with Workspace() as work:
                results = work.run(model, {"x": x}, "--target", target)
            for name, function in RARER.items():
                with self.subTest(name, target=target), np.errstate(all="ignore"):
                    exact = function(x.astype(np.float64))
                    # Past a thousand turns, the tangent is that of an angle within 3e-9.
                    slack = (np.abs(x) > 6400) * 3e-9 * exact**2 if name == "Tan" else 0
                    self.assert_accurate(results[name.lower()], exact, x, slack)

    def test_sines_and_powers_are_accurate_also_on_a_device_without_doubles(self):
        x = every_magnitude()
        y = np.resize(np.float32([0, 1, 2, 3, -1, -2, 0.5, 1 / 2.2, -0.75]), x.shape)
        text = "(float[n] x, float[n] y) => (s, c, p) { s = Sin(x) c = Cos(x) p = Pow(x, y) }"
        wide = x.astype(np.float64)
        for target in TARGETS:
            with Workspace() as work:
                results = work.run(model_of(text), {"x": x, "y": y}, "--target", target)
            with self.subTest(target), np.errstate(all="ignore"):
                self.assert_accurate(results["s"], np.sin(wide), x)
                self.assert_accurate(results["c"], np.cos(wide), x)
                self.assert_accurate(results["p"], np.power(wide, y), x)

    def test_unsigned_division_by_zero_gives_zero(self):
        model = model_of("(uint8[n] a, uint8[n] b) => (y) { y = Div(a, b) }")
        inputs = {"a": np.uint8([200, 7, 9] * 7), "b": np.uint8([3, 0, 10] * 7)}
        for target in ("reference", *TARGETS):
            with self.subTest(target), Workspace() as work:
                y = work.run(model, inputs, "--target", target)["y"]
                np.testing.assert_array_equal(y, [66, 0, 0] * 7)

    def test_signs_of_every_type(self):
        model = model_of("""(float[6] a, int8[4] b, uint8[3] c) => (ya, yb, yc) {
            ya = Sign(a) yb = Sign(b) yc = Sign(c) }""")
        inputs = {"a": np.float32([-np.inf, -1e-30, 0, 0.5, 7, np.nan])}
        inputs |= {"b": np.int8([-128, -1, 0, 127]), "c": np.uint8([0, 1, 255])}
        for target in ("reference", *TARGETS):
            with self.subTest(target), Workspace() as work:
                outputs = work.run(model, inputs, "--target", target)
                for name, x in inputs.items():
                    np.testing.assert_array_equal(outputs[f"y{name}"], np.sign(x))

    def test_truth_is_one_wherever_it_comes_from(self):
        model = model_of("""(float[n] x, float[n] y, bool[1] s) => (number, either, same, other) {
            less = Less(x, y)
            number = Cast<to=1>(less)
            either = Xor(less, s)
            same = Equal(less, s)
            no = Not(s)
            other = Where(no, x, y)
        }""")
        x, y = floats(37), floats(37, seed=1)
        for target in TARGETS:
            with self.subTest(target), Workspace() as work:
                got = work.run(model, {"x": x, "y": y, "s": np.array([True])}, "--target", target)
                np.testing.assert_array_equal(got["number"], x < y)
                np.testing.assert_array_equal(got["either"].view(np.uint8), x >= y)
                np.testing.assert_array_equal(got["same"].view(np.uint8), x < y)
                np.testing.assert_array_equal(got["other"], y)

    def test_hardmax_marks_the_first_largest_and_joins_axes_before_opset_13(self):
        x = np.round(floats(2, 5, 3))  # with ties
        text = "(float[n, c, w] x) => (float[n, c, w] y) { y = Hardmax <axis = 1> (x) }"
        for opset, seen in ((11, x.reshape(2, 15, 1)), (13, x)):
            chosen = np.arange(seen.shape[1])[:, None] == seen.argmax(1)[:, None]
            for target in ("reference", "host"):
                with self.subTest(opset=opset, target=target), Workspace() as work:
                    y = work.run(model_of(text, opset), {"x": x}, "--target", target)["y"]
                    np.testing.assert_array_equal(y, chosen.reshape(x.shape))

    def test_means_and_variances_stay_accurate_far_from_zero(self):
        x = floats(1, 2, 300, 301) + np.float32(1000)
        model = model_of(
            """(float[1, 2, 300, 301] x) => (float[1, 2, 1, 1] mean, float[1, 2, 300, 301] y) {
                mean = GlobalAveragePool(x)
                y = InstanceNormalization(x, ones, ones)
            }""",
            ones=np.ones(2, np.float32),
        )
        with Workspace() as work:
            results = work.run(model, {"x": x})
        mean = x.mean((2, 3), np.float64, keepdims=True)
        y = (x - mean) / np.sqrt(x.var((2, 3), np.float64, keepdims=True) + 1e-5) + 1
        self.assertLess(relative_error(results["mean"], mean.astype(np.float32)), 2e-7)
        self.assertLess(relative_error(results["y"], y.astype(np.float32)), 1e-4)
