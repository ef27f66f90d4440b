"""A size gives the same result whether it is fixed or comes at run time, and may be 0."""

import itertools
import re
import unittest

import numpy as np
from support import Workspace, differing, floats, model_of, peer_outputs


def outputs_of(body):
    return ", ".join(re.findall(r"\b(y\w*) = ", body))


class Sizes(unittest.TestCase):
    def check(self, shape, body, lengths, targets=("host",), flags=(), **constants):
        """`shape` has the open size n. Outputs are the names that begin with y."""

        def model_at(size):
            ports = f"(float[{shape.replace('n', str(size))}] x) => ({outputs_of(body)})"
            return model_of(f"{ports} {{ {body} }}", **constants)

        typical = ["--typical", shape.replace("n", str(lengths[0])).replace(" ", "")]
        for length in lengths:
            inputs = {"x": floats(*map(int, shape.replace("n", str(length)).split(",")))}
            expected = peer_outputs(model_at(length), inputs)
            with Workspace() as work:
                with self.subTest(length=length, size="fixed"):
                    outputs = work.run(model_at(length), inputs, "--target", "reference")
                    self.assertEqual(differing(outputs, expected), [])
                for target in targets:
                    with self.subTest(length=length, target=target):
                        outputs = work.run(
                            model_at("n"), inputs, "--target", target, *typical, *flags
                        )
                        self.assertEqual(differing(outputs, expected), [])

    def test_scales_round_as_floats_do(self):
        scales = {f"s{i}": np.float32([s]) for i, s in enumerate([1.3, 0.7, 1 / 3, 1.1, 2.6, 1.5])}
        body = " ".join(f'y{s} = Resize(x, "", {s})' for s in scales)
        body += """ n = Shape(x) real = Cast<to=1>(n) ratio = Div(fifty, real)
            y_fifty = Resize(x, "", ratio) more = Mul(real, s0) up = Ceil(more)
            size = Cast<to=7>(up) y_up = Resize(x, "", "", size) half = Cast<to=10>(more)
            back = Cast<to=7>(half) y_half = ConstantOfShape(back) near = Round(more)
            y_range = Range(zero, near, step)"""
        constants = {"fifty": np.float32([50]), "zero": np.float32(0), "step": np.float32(0.7)}
        self.check("n", body, [90, 10, 170, 11, 4099], **scales, **constants)

    def test_integers_wrap_in_their_own_type(self):
        body = """ n = Size(x) narrow = Cast<to=6>(n) hashed = Mul(narrow, odd)
            y0 = Div(hashed, odd) y1 = Mul(n, huge) byte = Cast<to=2>(n) count = Cast<to=7>(byte)
            y2 = Range(zero, count, one) below = Sub(n, hundred) y3 = Div(hundred, below)
            y4 = Mod(hundred, below) far = Add(n, huge) y5 = Range(huge, far, hundred)
            y6 = Range(n, zero, minus)"""
        constants = {"odd": np.int32(65599), "huge": 2**61 + 1, "zero": 0, "one": 1}
        self.check("n", body, [300, 40000, 7, 0], hundred=100, minus=-3, **constants)

    def test_slices_between_all_kinds_of_bounds(self):
        bounds = [-(2**63), -3, -1, 0, 2, 2**63 - 1]
        # ONNX Runtime takes the largest end of a backward slice for its beginning.
        slices = [
            (start, end, step)
            for start, end, step in itertools.product(bounds, bounds, [1, 3, -1, -2, 2**62])
            if step > 0 or end < 2**62
        ]
        names = {value: f"k{i}" for i, value in enumerate({*bounds, 1, 3, -2, 2**62})}
        body = " ".join(
            f"y{i} = Slice(x, {names[a]}, {names[b]}, {names[0]}, {names[c]})"
            for i, (a, b, c) in enumerate(slices)
        )
        constants = {name: [value] for value, name in names.items()}
        self.check("n", body, [7, 3, 2, 1, 0], ["reference"], **constants)

    def test_a_slice_of_one_element_is_broadcast(self):
        body = (
            "part = Slice(x, start, end, zero, three) y = Expand(part, five) y_sum = Add(part, k)"
        )
        constants = {"start": [-3], "end": [2**63 - 1], "zero": [0], "three": [3], "five": [5]}
        self.check("n", body, [9, 1], k=floats(5), **constants)

    def test_an_empty_tensor_is_padded_joined_and_reduced(self):
        body = """ part = Slice(x, two, end, axis) back = Slice(x, last, start, axis, last)
            a = Relu(part) padded = Pad(a, pads) y0 = Conv(padded, w) y1 = Pad(back, pads)
            y2 = Concat<axis=2>(a, y1) y3 = ReduceSum(a, axis) y4 = ReduceMax(a, axis)
            y5 = ReduceMean(a, axis) y6 = Softmax(a) y7 = MatMul(a, t)
            t = Transpose<perm=[0, 2, 1]>(a) y8 = Reshape(x, flat) y9 = Mul(a, y3)"""
        constants = {"two": [2], "end": [2**62], "axis": [2], "last": [-1], "start": [-(2**62)]}
        constants |= {"pads": [0, 0, 2, 0, 0, 1], "w": floats(8, 8, 3), "flat": [1, 8, -1]}
        self.check("1, 8, n", body, [40, 2, 0], ["host", "opencl"], **constants)

    def test_bands_and_tiles_of_no_items(self):
        body = "a = Conv<pads=[1, 1, 1, 1]>(x, w) b = Relu(a) y = Conv<pads=[1, 1, 1, 1]>(b, v)"
        constants = {"w": floats(16, 2, 3, 3), "v": floats(2, 16, 3, 3)}
        for flags in ((), ("--max-workspace", "2M")):
            self.check("n, 2, 200, 200", body, [1, 0], flags=flags, **constants)

    def test_verify_takes_empty_inputs(self):
        text = """(float[n, 2, h, 300] x) => (y) { a = Conv<pads=[1, 1, 1, 1]>(x, w)
            b = Pad(a, pads) y = MaxPool<kernel_shape=[2, 2]>(b) }"""
        model = model_of(text, w=floats(16, 2, 3, 3), pads=[0, 0, 1, 0, 0, 0, 2, 0])
        for shape in ((0, 2, 5, 300), (2, 2, 0, 300)):
            with self.subTest(shape), Workspace() as work:
                flags = ["--typical", "1,2,300,300", "--threads", 2]
                self.assertIn("1 of 1 outputs", work.verify(model, {"x": floats(*shape)}, *flags))

    def test_an_output_shape_of_a_transposed_layer(self):
        body = """ y0 = ConvTranspose<strides=[2], output_shape=[20]>(x, w, k)
            y1 = ConvTranspose<strides=[3], output_shape=[29], auto_pad="SAME_UPPER">(x, w, k)"""
        self.check("1, 3, n", body, [10, 9], w=floats(3, 2, 4), k=floats(2))

    def test_padding_to_a_multiple_in_tiles(self):
        body = """ n = Shape<start=2>(x) minus = Neg(n) more = Mod(minus, eight)
            pads = Concat<axis=0>(zeros, more) a = Pad<mode="edge">(x, pads)
            b = Conv<pads=[1, 1]>(a, w) y = Conv<pads=[1, 1]>(b, w)"""
        constants = {"eight": [8], "zeros": [0] * 5, "w": floats(8, 8, 3)}
        self.check("1, 8, n", body, [5003, 4000], flags=["--max-workspace", "100k"], **constants)

    def test_sizes_that_do_not_suit_are_refused(self):
        for body, phrase in (
            ("y = PRelu(k, x)", "axis 2 of one of its inputs is 0, but must be 3"),
            ("y = ArgMax<axis=2>(x)", "the axis that it searches is 0"),
            ("y = Conv<pads=[2, 2]>(x, k)", "its input's axis 2 is 0, but must be at least 1"),
        ):
            model = model_of(f"(float[1, 1, n] x) => (y) {{ {body} }}", k=floats(1, 1, 3))
            with self.subTest(body), Workspace() as work:
                flags = [*work.input_flags({"x": floats(1, 1, 0)}), "--typical", "1,1,3"]
                self.assertIn(phrase, work.convc("run", model, *flags, "-o", "y.npy", status=2))
