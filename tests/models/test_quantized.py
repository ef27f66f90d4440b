"""Whole models in 8 bits, against ONNX's reference and between targets."""

import re
import unittest

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from support import ROOT, Workspace, floats, model_of, relative_error

U8, S8 = np.uint8, np.int8
TARGETS = ("x86-avx2", "arm-neon", "arm-neon-f16", "opencl", "cpp")


def some_bytes(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape, dtype)


class Graph:
    """Writes a QDQ model. The tensor `t` is real, and `t_q` has its bytes."""

    def __init__(self):
        self.lines, self.constants = [], {}

    def scaling(self, name, scale, zero_point):
        self.constants |= {f"{name}_s": np.float32(scale), f"{name}_z": zero_point}
        return f"{name}_s, {name}_z"

    def dequantize(self, name, scale, zero_point, axis=1):
        scaling = self.scaling(name, scale, zero_point)
        self.lines.append(f"{name} = DequantizeLinear<axis={axis}>({name}_q, {scaling})")

    def add(self, name, expression, scale, zero_point):
        self.lines.append(f"{name}_f = {expression}")
        self.lines.append(f"{name}_q = QuantizeLinear({name}_f, {name}_s, {name}_z)")
        self.dequantize(name, scale, zero_point)

    def weights(self, name, of, shape, axis=0, zero_point=0, dtype=S8):
        """Adds a bias too, and returns the inputs of the node."""
        count = shape[axis]
        scales = np.linspace(0.7, 1.3, count) / 74 / np.sqrt(np.prod(shape) / count)
        self.constants[f"{name}_q"] = some_bytes(dtype, *shape)
        self.constants[f"{name}_bias_q"] = some_bytes(S8, count).astype(np.int32) * 20
        self.dequantize(name, scales, np.full(count, zero_point, dtype), axis)
        product = self.constants[f"{name}_s"] * self.constants[f"{of}_s"]
        self.dequantize(f"{name}_bias", product, np.zeros(count, np.int32), 0)
        return f"{of}, {name}, {name}_bias"

    def model(self, signature):
        return model_of(signature + " {\n" + "\n".join(self.lines) + "}", **self.constants)


def network(sizes="1,8,12,10"):
    """Round scales would give many ties, which another order of rounding breaks otherwise."""
    g = Graph()
    g.dequantize("x", 0.0211, U8(120))
    same = "pads=[1,1,1,1]"
    g.lines.append(f"a = Conv<{same}>({g.weights('w1', 'x', (16, 8, 3, 3))})")
    g.add("b", "Relu(a)", 0.0211, U8(0))
    g.add("c", f"Conv<{same}, group=16>({g.weights('w2', 'b', (16, 1, 3, 3))})", 0.0293, S8(-5))
    off_centre = g.weights("w3", "c", (16, 16, 1, 1), zero_point=117, dtype=U8)
    g.add("d", f"Conv({off_centre})", 0.0293, U8(131))
    g.add("e", "Add(d, b)", 0.0419, U8(100))
    g.add("f", "Sigmoid(e)", 1 / 256, U8(0))
    g.add("h", "Mul(e, f)", 0.0247, U8(12))
    g.add("i", f"MaxPool<kernel_shape=[3,3], strides=[2,2], {same}>(h)", 0.0247, U8(12))
    g.add("j", f"AveragePool<kernel_shape=[3,3], strides=[2,2], {same}>(e)", 0.0211, S8(-40))
    g.add("k", "Concat<axis=1>(i, j)", 0.0293, U8(60))
    g.constants["twice"] = np.float32([1, 1, 2, 2])
    g.add("l", 'Resize<mode="linear">(k, "", twice)', 0.0293, U8(60))
    g.add("m", "GlobalAveragePool(l)", 0.0211, U8(50))
    g.add("n", "Flatten(m)", 0.0211, U8(50))
    g.add("o", f"Gemm<transB=1>({g.weights('w4', 'n', (10, 32))})", 0.0503, S8(3))
    g.add("p", "Softmax(o)", 1 / 256, S8(-128))
    return g.model(f"(uint8[{sizes}] x_q) => (uint8[?,?,?,?] l_q, int8[?,10] o_q, int8[?,10] p_q)")


def onnx_reference(model, inputs):
    names = [output.name for output in model.graph.output]
    return dict(zip(names, ReferenceEvaluator(model).run(None, inputs), strict=True))


def with_contrib(model):
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


class Quantized(unittest.TestCase):
    def assert_within_a_step(self, outputs, expected, share=0.02):
        for name, wanted in expected.items():
            self.assertEqual(
                (outputs[name].dtype, outputs[name].shape), (wanted.dtype, wanted.shape)
            )
            steps = np.abs(outputs[name].astype(int) - wanted)
            self.assertLessEqual(steps.max(), 1, name)
            self.assertLessEqual(np.count_nonzero(steps), max(share * steps.size, 1), name)

    def test_a_network_gives_the_same_bytes_on_every_target(self):
        model, inputs = network(), {"x_q": some_bytes(U8, 1, 8, 12, 10)}
        with Workspace() as work:
            expected = work.run(model, inputs, "--target", "reference")
            self.assert_within_a_step(expected, onnx_reference(model, inputs))
            self.assertGreater(len(np.unique(expected["l_q"])), 100)
            runs = {target: work.run(model, inputs, "--target", target) for target in TARGETS}
        for target, outputs in runs.items():
            for name, wanted in expected.items():
                np.testing.assert_array_equal(outputs[name], wanted, f"{name} on {target}")

    def test_run_time_sizes_threads_and_packing_at_build_verify_exactly(self):
        with Workspace() as work:
            inputs = {"x_q": some_bytes(U8, 2, 8, 21, 9)}
            text = work.verify(network("?,8,?,?"), inputs, "--threads", 2, "--pack", "build")
        self.assertEqual(re.findall(r"from end to end +(\S+)", text), ["0"] * 3)

    def test_requantizing_and_adding_take_no_steps_of_their_own(self):
        with Workspace() as work:
            steps = work.explain(network(), "--to", "e_q")["steps"]
        self.assertEqual(len(steps), 5, steps)  # three layers, and a change of layout at each end

    def test_weights_off_the_centre_use_byte_instructions_where_there_are_some(self):
        g = Graph()
        g.dequantize("x", 0.0211, U8(120))
        operands = g.weights("w", "x", (96, 32, 3, 3), zero_point=np.arange(80, 176), dtype=U8)
        g.add("y", f"Conv<pads=[1,1,1,1], strides=[2,2]>({operands})", 0.0419, U8(128))
        model = g.model("(uint8[1,32,15,15] x_q) => (uint8[1,96,8,8] y_q)")
        for target, arithmetic in (("arm-neon-f16", "s8s8"), ("x86-avx512", "u8s8")):
            with self.subTest(target), Workspace() as work:
                steps = work.explain(model, "--target", target)["steps"]
                (layer,) = (s for s in steps if "settings" in s and s["shape"][1] == 96)
                self.assertIn(f"arithmetic={arithmetic}", layer["settings"])
        with Workspace() as work:
            work.verify(model, {}, "--target", "arm-neon-f16")

    def test_one_channel_of_weights_off_the_centre_needs_no_second_sum(self):
        g = Graph()
        g.dequantize("x", 0.0211, U8(120))
        operands = g.weights("w", "x", (1, 64, 3, 3), zero_point=90, dtype=U8)
        g.add("y", f"Conv({operands})", 0.0419, U8(128))
        model = g.model("(uint8[1,64,15,15] x_q) => (uint8[1,1,13,13] y_q)")
        with Workspace() as work:
            for target in ("x86-avx512", "arm-neon-f16"):
                steps = work.explain(model, "--target", target)["steps"]
                self.assertEqual(sum("settings" in step for step in steps), 1, target)
            work.verify(model, {})

    def test_an_archive_with_vnni_runs_where_the_cpu_lacks_it(self):
        with Workspace() as work:
            variants = work.explain(network(), "--target", "x86", "--to", "b_q")["variant"]
            self.assertEqual(variants, "x86-avx512-vnni")
            work.verify(network(), {}, "--target", "x86", "--to", "b_q")

    def test_large_winograd_tiles_are_exact_on_extreme_bytes(self):
        for tile, channels in ((4, 112), (3, 512)):
            g = Graph()
            g.dequantize("x", 0.0211, U8(0))
            g.add("y", f"Conv({g.weights('w', 'x', (8, channels, 3, 3))})", 3.1, U8(128))
            g.constants["w_q"][:2] = np.reshape([-128, 127], (2, 1, 1, 1))
            x = (some_bytes(U8, 1, channels, 1, 10) > 30) & (some_bytes(U8, 10, 10) > 30)
            model = g.model(f"(uint8[1,{channels},10,10] x_q) => (uint8[1,8,8,8] y_q)")
            flags = ["--set", f"tile_height={tile}", "--set", f"tile_width={tile}"]
            for target in ("x86-avx2", "arm-neon"):
                with self.subTest(tile=tile, target=target), Workspace() as work:
                    text = work.verify(model, {"x_q": x * U8(255)}, "--target", target, *flags)
                    self.assertIn(f"winograd {tile}x{tile}", text)

    def test_graphs_that_are_easy_to_get_wrong(self):
        steps = {"dead_channel": 0.03, "conv_integer": 1e-3, "quantized_concat_and_add": 0.0131}
        for name, step in steps.items():
            path = ROOT / "tests/cases/quantized_graphs" / f"{name}.onnx"
            arrays = dict(np.load(path.with_suffix(".npz")))
            with self.subTest(name), Workspace() as work:
                work.verify(onnx.load(path), {"x": arrays["x"]})
                for output, array in work.run(onnx.load(path), {"x": arrays["x"]}).items():
                    np.testing.assert_allclose(array, arrays[output], rtol=0, atol=step * 1.01)

    def test_each_contributed_operator_equals_its_qdq_form(self):
        a, b, out = "a_q, a_s, a_z", "b_q, b_s, b_z", "y_s, y_z"
        pool = "kernel_shape=[2,2]"
        forms = {
            f"QLinearAdd({a}, {b}, {out})": "Add(a, b)",
            f"QLinearMul({a}, {b}, {out})": "Mul(a, b)",
            f"QLinearConcat<axis=2>({out}, {a}, {b})": "Concat<axis=2>(a, b)",
            f"QLinearAveragePool<{pool}>({a}, {out})": f"AveragePool<{pool}>(a)",
            f"QLinearGlobalAveragePool({a}, {out})": "GlobalAveragePool(a)",
            f"QLinearGlobalAveragePool<channels_last=1>({a}, {out})": "ReduceMean(a, middle)",
            f"QLinearSigmoid({a}, {out})": "Sigmoid(a)",
            f"QLinearLeakyRelu<alpha=0.2>({a}, {out})": "LeakyRelu<alpha=0.2>(a)",
            f"QLinearSoftmax<axis=1, opset=13>({a}, {out})": "Softmax<axis=1>(a)",
            f"QLinearWhere(mask, {a}, {b}, {out})": "Where(mask, a, b)",
        }
        inputs = {"a_q": some_bytes(U8, 2, 3, 4, 5), "b_q": some_bytes(U8, 2, 3, 4, 5, seed=1)}
        signature = "(uint8[2,3,4,5] a_q, uint8[2,3,4,5] b_q) => (uint8[?,?,?,?] y_q)"
        for operator, real in forms.items():
            g = Graph()
            g.constants |= {"middle": [1, 2], "mask": floats(4, 5) > 0}
            g.dequantize("a", 0.0213, U8(110))
            g.dequantize("b", 0.0097, U8(140))
            g.add("y", real, 0.0171, U8(90))
            expected = onnx_reference(g.model(signature), inputs)
            g.lines = [f"y_q = com.microsoft.{operator}"]
            with self.subTest(operator), Workspace() as work:
                outputs = work.run(
                    with_contrib(g.model(signature)), inputs, "--target", "reference"
                )
                self.assert_within_a_step(outputs, expected)

    def test_products_of_operators_equal_their_qdq_forms(self):
        operands = "x_q, x_s, x_z, w_q, w_s, w_z"
        for operator, real, sizes, shape, axis in (
            (f"QLinearConv({operands}, y_s, y_z, w_bias_q)", "Conv({})", (1, 4, 9), (6, 4, 3), 0),
            (
                f"com.microsoft.QGemm({operands}, w_bias_q, y_s, y_z)",
                "Gemm({})",
                (3, 20),
                (20, 7),
                1,
            ),
            (f"QLinearMatMul({operands}, y_s, y_z)", "MatMul(x, w)", (2, 3, 20), (20, 7), 1),
            (None, "ConvTranspose<strides=[2]>({})", (1, 4, 9), (4, 6, 3), 1),
        ):
            g = Graph()
            g.dequantize("x", 0.02, S8(7))
            g.add("y", real.format(g.weights("w", "x", shape, axis)), 0.04, S8(-9))
            signature = f"(int8{list(sizes)} x_q) => (y_q)"
            inputs = {"x_q": some_bytes(S8, *sizes)}
            expected = onnx_reference(g.model(signature), inputs)
            g.lines = [f"y_q = {operator}"] if operator else g.lines
            with self.subTest(real), Workspace() as work:
                model = with_contrib(g.model(signature))
                self.assert_within_a_step(work.run(model, inputs), expected)
                self.assertNotIn("no bound", work.verify(model, inputs))

    def test_dynamic_quantization(self):
        model = model_of(
            """(float[1,4,?,?] x) => (int32[1,6,?,?] y, int32[1,4,?,5] z) {
              bytes, scale, zero = DynamicQuantizeLinear(x)
              y = ConvInteger<auto_pad="SAME_UPPER", strides=[2,1], group=2>(bytes, w, zero, w_z)
              z = MatMulInteger(bytes, m, zero)
            }""",
            w=some_bytes(U8, 6, 2, 3, 3),
            w_z=U8(99),
            m=some_bytes(S8, 9, 5),
        )
        inputs = {"x": floats(1, 4, 8, 9) + 0.5}
        with Workspace() as work:
            outputs = work.run(model, inputs)
        for name, expected in onnx_reference(model, inputs).items():
            np.testing.assert_array_equal(outputs[name], expected, name)

    def test_a_graph_that_is_partly_float(self):
        g = Graph()
        g.constants |= {"first": floats(8, 3, 1, 1), "last": floats(4, 8, 1, 1)}
        g.add("a", "Conv(x, first)", 0.05, U8(128))
        g.add("b", f"Conv({g.weights('w', 'a', (8, 8, 3, 3))})", 0.05, S8(0))
        g.lines += ["c = Tanh(b)", "y = Conv(c, last)"]
        model, inputs = (
            g.model("(float[1,3,9,9] x) => (float[1,4,7,7] y)"),
            {"x": floats(1, 3, 9, 9)},
        )
        with Workspace() as work:
            self.assertIn("no bound", work.verify(model, inputs))
            work.verify(model, inputs, "--dtype", "f16")
            error = relative_error(work.run(model, inputs)["y"], onnx_reference(model, inputs)["y"])
        self.assertLess(error, 5e-3)

    def test_other_weights_are_dequantized_into_a_float_layer(self):
        steps = np.random.default_rng(0).integers(-8, 8, (12, 5))
        x = floats(3, 12)
        for stored, real, scales, attributes in (
            (TensorProto.INT4, np.float32, np.full((3, 5), 0.25) * [[1], [2], [3]], "block_size=4"),
            (TensorProto.UINT4, np.float16, np.arange(1, 13) / 8, "block_size=0"),
            (TensorProto.INT16, np.float32, np.arange(1, 13) / 8, "block_size=0"),
            (TensorProto.INT8, np.float16, np.arange(1, 13) / 8, "block_size=0"),
        ):
            whole = steps + 8 if stored == TensorProto.UINT4 else steps
            kind = "float" if real == np.float32 else "float16"
            model = model_of(
                f"""({kind}[3,12] x) => ({kind}[3,5] y) {{
                  w = DequantizeLinear<axis=0, {attributes}>(whole, scales)
                  y = MatMul(x, w)
                }}""",
                scales=scales.astype(real),
            )
            model.graph.initializer.append(
                helper.make_tensor("whole", stored, [12, 5], whole.ravel())
            )
            weights = whole * np.repeat(scales.reshape(len(scales), -1), 12 // len(scales), 0)
            with self.subTest(stored), Workspace() as work:
                y = work.run(model, {"x": x.astype(real)})["y"]
                bound = 1e-6 if real == np.float32 else 1e-3
                self.assertLess(relative_error(y, (x @ weights).astype(real)), bound)

    def test_bf16_weights_are_widened(self):
        model = model_of("(float[1,2] x) => (float[1,2] y) { w = Cast<to=1>(b) y = MatMul(x, w) }")
        model.graph.initializer.append(
            helper.make_tensor("b", TensorProto.BFLOAT16, [2, 2], [1.5, -2, 2.0**100, 0.25])
        )
        with Workspace() as work:
            y = work.run(model, {"x": np.float32([[2, 2.0**-99]])}, "--target", "reference")["y"]
        np.testing.assert_array_equal(y, [[5, -4]])

    def test_quantizing_saturates_and_rounds_ties_to_even(self):
        model = model_of(
            "(float[9] x) => (int8[9] y) { y = QuantizeLinear(x, s, z) }", s=np.float32(2), z=S8(1)
        )
        x = np.float32([1, 3, -1, -3, 1e30, -1e30, np.inf, -np.inf, np.nan])
        for target in ("reference", *TARGETS):
            with self.subTest(target), Workspace() as work:
                y = work.run(model, {"x": x}, "--target", target)["y"]
                np.testing.assert_array_equal(y, [1, 3, 1, -1, 127, -128, 127, -128, -128])

    def test_resized_bytes_saturate_where_a_cubic_overshoots(self):
        model = model_of(
            """(uint8[1,2,9,9] u, int8[1,2,9,9] s) => (a, b, c) {
            a = Resize<mode="cubic">(u, "", more) b = Resize<mode="cubic">(s, "", more)
            c = Resize<mode="linear", antialias=1>(u, "", fewer) }""",
            more=np.float32([1, 1, 2, 3]),
            fewer=np.float32([1, 1, 0.7, 0.6]),
        )
        edges = some_bytes(U8, 1, 2, 9, 9) > 127
        inputs = {"u": U8(edges * 255), "s": S8(edges * 255 - 128)}
        expected = ReferenceEvaluator(model).run(None, inputs)
        with Workspace() as work:
            work.verify(model, inputs)
            outputs = work.run(model, inputs)
        for actual, wanted in zip(outputs.values(), expected, strict=True):
            np.testing.assert_allclose(actual.astype(int), wanted, atol=1)
            self.assertLess(np.mean(actual != wanted), 0.05)  # ties, which F32 may round either way

    def test_scales_that_do_not_fit_are_refused(self):
        model = model_of(
            "(uint8[2,3] x) => (float[2,3] y) { y = DequantizeLinear(x, s) }",
            s=np.ones(4, np.float32),
        )
        with Workspace() as work:
            self.assertIn("scales or zero points is 4, but must be 3", work.refusal(model))
