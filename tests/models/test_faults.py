"""Graphs that are easy to get wrong without any sign of it."""

import unittest

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from support import ROOT, Workspace, differing, floats, model_of, peer_outputs


def with_microsoft(model):
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


class PeerTest(unittest.TestCase):
    def assert_as_peer(self, model, inputs, *flags, bound=1e-4, expected=None):
        expected = expected or peer_outputs(model, inputs)
        for target in ("reference", "host"):
            with self.subTest(target), Workspace() as work:
                outputs = work.run(model, inputs, "--target", target, *flags)
                self.assertEqual(differing(outputs, expected, bound), [])


class StoredCases(PeerTest):
    def test_each_gives_its_outputs(self):
        paths = sorted((ROOT / "tests/cases/faults").glob("*.onnx"))
        self.assertEqual(len(paths), 16)
        for path in paths:
            model, arrays = onnx.load(path), dict(np.load(path.with_suffix(".npz")))
            inputs = {port.name: arrays[port.name] for port in model.graph.input}
            flags, bound = (["--dtype", "f16"], 5e-3) if "f16" in path.stem else ([], 1e-4)
            with self.subTest(path.stem):
                self.assert_as_peer(model, inputs, *flags, bound=bound, expected=arrays)


class Arithmetic(PeerTest):
    def test_a_product_wraps_before_it_is_divided(self):
        text = """(int32[n] x, int64[n] w) => (a, b, c) { p = Mul(x, k) a = Div(p, k)
            q = Mul(w, big) b = Div(q, big) n = Shape(x) count = Cast<to=6>(n)
            r = Range(zero, count, one) s = Mul(r, top) c = Div(s, top) }"""
        constants = {"k": np.int32(65599), "big": 2**40 + 1, "top": np.int32(2**30)}
        model = model_of(text, zero=np.int32(0), one=np.int32(1), **constants)
        x = np.int32([1, -40000, 40000, 2**31 - 1, 7] * 5)
        self.assert_as_peer(model, {"x": x, "w": x.astype(np.int64) * 1000})

    def test_truths_count_as_one_in_arithmetic(self):
        text = """(float[24] x) => (y) { above = Greater(x, zero) whole = Cast<to=7>(above)
            fewer = Sub(whole, one) y = Cast<to=1>(fewer) }"""
        model, inputs = model_of(text, zero=np.float32(0), one=1), {"x": floats(24)}
        for target in ("host", "cpp", "opencl", "wasm"):
            with self.subTest(target), Workspace() as work:
                outputs = work.run(model, inputs, "--target", target)
                self.assertEqual(differing(outputs, peer_outputs(model, inputs)), [])

    def test_integer_means_and_norms_of_many_terms(self):
        text = """(int32[3, n] x, int64[3, n] w) => (a, b, c, d) { a = ReduceMean(x, one)
            b = ReduceL2(small, one) small = Div(x, k) c = ReduceMean(w, one)
            d = ReduceL2(w, one) }"""
        x = np.random.default_rng(0).integers(2**30, 2**31, (3, 301)) * [[1], [-1], [1]]
        model = model_of(text, one=[1], k=np.int32(32))
        self.assert_as_peer(model, {"x": x.astype(np.int32), "w": x * 5})

    def test_fractions_of_integers(self):
        text = (
            """(int32[2, 2] x) => (y, z) { y = Gemm<alpha=0.5, beta=1.5>(x, x, x) z = Pow(x, e) }"""
        )
        x = np.int32([[4, 9], [10, 4097]])
        expected = {"y": (x @ x * 0.5 + x * 1.5).astype("i4"), "z": np.int32([[2, 9**9], [3, 0]])}
        model = model_of(text, e=np.float32([[0.5, 9], [0.5, -1]]))
        self.assert_as_peer(model, {"x": x}, expected=expected)

    def test_powers_of_infinity_and_large_odd_powers(self):
        text = "(float[4] x, int64[4] e) => (y, z) { y = Pow(x, half) z = Pow(x, e) }"
        inputs = {"x": np.float32([-np.inf, -1, -1, 4]), "e": np.array([3, 2**24 + 1, 2**25, -1])}
        self.assert_as_peer(model_of(text, half=np.float32(0.5)), inputs)

    def test_nan_and_infinity_can_be_found_after_a_layer_or_a_cast(self):
        text = """(float[1, 8, 40] x, float16[1, 8, 40] h) => (a, b, c, d, e, f) { s = Conv(x, w)
            a = Where(same, s, zero) same = Equal(s, s) t = Conv(x, v) b = Where(huge, zero, t)
            huge = GreaterOrEqual(t, infinity) c = Equal(h, h) wide = Cast<to=11>(x)
            d = Equal(wide, wide) u = MatMul(x, r) r = Transpose<perm=[0, 2, 1]>(x) e = Equal(u, u)
            f = Relu(h) }"""
        x = floats(1, 8, 40)
        x[0, 2, ::3], x[0, 5, 1::6] = np.nan, np.inf
        constants = {"zero": np.float32(0), "infinity": np.float32(np.inf)}
        model = model_of(text, w=floats(8, 8, 1), v=floats(8, 8, 1, seed=1), **constants)
        self.assert_as_peer(model, {"x": x, "h": x.astype("f2")})

    def test_a_pool_of_lowest_values_points_at_no_padding(self):
        text = """(uint8[1, 1, 4, 4] x) => (y, i) {
            y, i = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], strides=[2, 2]>(x) }"""
        expected = {"y": np.zeros((1, 1, 2, 2), "u1"), "i": np.array([[[[0, 1], [4, 5]]]])}
        self.assert_as_peer(model_of(text), {"x": np.zeros((1, 1, 4, 4), "u1")}, expected=expected)

    def test_a_batch_normalization_that_trains_before_opset_14(self):
        text = """(float[3, 2, 5] x) => (y, mean) {
            y, mean, var, saved, other = BatchNormalization(x, a, b, c, d) }"""
        constants = {name: np.float32([i + 1, 2]) for i, name in enumerate("abcd")}
        self.assert_as_peer(model_of(text, 9, **constants), {"x": floats(3, 2, 5) + 4})


class Rounding(PeerTest):
    def test_nearest_ties_at_many_sizes(self):
        sizes = {f"s{size}": [size] for size in range(2, 60, 3)}
        modes = ("round_prefer_floor", "round_prefer_ceil")
        body = [
            f'{m}{s} = Resize<nearest_mode="{m}">(x, "", "", {s})' for m in modes for s in sizes
        ]
        text = f"(float[n] x) => (y) {{ {' '.join(body)} y = Concat<axis=0>"
        model = model_of(text + f"({', '.join(line.split()[0] for line in body)}) }}", **sizes)
        for length in (6, 14, 20, 26, 46):
            with self.subTest(length), Workspace() as work:
                inputs = {"x": np.arange(length, dtype="f4")}
                outputs = work.run(model, inputs, "--target", "reference")
                self.assertEqual(differing(outputs, peer_outputs(model, inputs), 0), [])

    def test_quantizing_in_each_precision(self):
        types = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
        body = " ".join(f"y{p} = QuantizeLinear<precision={p}>(x, s, z)" for p in types)
        text = f"(float[n] x) => ({', '.join(f'y{p}' for p in types)}) {{ {body} }}"
        model = model_of(text, 23, s=np.float32(0.0413), z=np.uint8(3))
        inputs = {"x": np.arange(0, 500, dtype="f4") * np.float32(0.0413 / 2)}
        results = ReferenceEvaluator(model).run(None, inputs)
        self.assertEqual(len({result.tobytes() for result in results}), 3)
        expected = {f"y{p}": result for p, result in zip(types, results, strict=True)}
        self.assert_as_peer(model, inputs, expected=expected)

    def test_f16_storage_spares_what_constants_put_out_of_its_range(self):
        text = """(float[1, 8, 200] x) => (a, b, c) { big = Mul(x, k) p = Conv(big, w)
            q = Conv(p, w) a = Div(q, k) tiny = Div(x, k) r = Conv(tiny, w) b = Mul(r, k)
            none = Sub(x, x) floor = Max(none, least) pooled = MaxPool<kernel_shape=[2]>(floor)
            again = MaxPool<kernel_shape=[2]>(floor) c = Div(pooled, again) }"""
        model = model_of(text, k=np.float32(1e9), least=np.float32(1e-12), w=floats(8, 8, 3))
        self.assert_as_peer(model, {"x": floats(1, 8, 200)}, "--dtype", "f16", bound=5e-3)


class Indices(unittest.TestCase):
    TEXT = """(int64[1, n] ids) => (y) { rows = Gather(table, ids)
        t = Transpose<perm=[0, 2, 1]>(rows) y = Conv<pads=[1, 1]>(t, w) }"""

    def test_a_bad_one_fails_the_run_and_names_the_node(self):
        model = model_of(self.TEXT, table=floats(10, 4), w=floats(4, 4, 3))
        good = np.resize([-10, 9, 0, 4], (1, 3000))
        forms = [["--target", target] for target in ("reference", "host", "opencl")]
        for flags in [*forms, ["--stream"], ["--max-workspace", "60k"]]:
            with self.subTest(flags=flags), Workspace() as work:
                outputs = work.run(model, {"ids": good}, *flags)
                self.assertEqual(differing(outputs, peer_outputs(model, {"ids": good})), [])
                for index in (10, -11, 2**32 + 1) if flags in forms[:2] else (10,):
                    bad = good.copy()
                    bad[0, 2345] = index
                    inputs = work.input_flags({"ids": bad})
                    message = work.convc("run", model, *inputs, "-o", "y.npy", *flags, status=2)
                    self.assertIn(f'Gather node "rows": the index {index} is outside', message)
                    self.assertFalse((work.path / "y.npy").exists())

    def test_one_that_follows_from_sizes_is_checked_too(self):
        for body in ("i = Range(zero, n, one)", "i = Sub(n, one)"):
            text = f"(float[n] x) => (y) {{ n = Size(x) {body} y = Gather(table, i) }}"
            model = model_of(text, table=floats(10), zero=0, one=1)
            with self.subTest(body), Workspace() as work:
                work.run(model, {"x": floats(10)})
                flags = [*work.input_flags({"x": floats(11)}), "--typical", "10", "-o", "y.npy"]
                self.assertIn('Gather node "y"', work.convc("run", model, *flags, status=2))


class ValidFiles(PeerTest):
    def test_sparse_tensors(self):
        def sparse(name, indices):
            values = numpy_helper.from_array(np.float32([5, 7]), name)
            return helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])

        model = model_of("(float[2, 3] x) => (y) { y = Sum(x, flat, listed, held) }")
        model.graph.sparse_initializer.append(sparse("flat", np.array([1, 5])))
        model.graph.sparse_initializer.append(sparse("listed", np.array([[0, 0], [1, 1]])))
        held = sparse("", np.array([2, 3]))
        model.graph.node.insert(0, helper.make_node("Constant", [], ["held"], sparse_value=held))
        x = floats(2, 3)
        self.assert_as_peer(model, {"x": x}, expected={"y": x + np.float32([[5] * 3, [7] * 3])})

    def test_scales_with_several_axes(self):
        text = """(uint8[2, 3, 4] a) => (y, z) {
            y = QLinearMatMul(a, rows, ra, b, columns, cb, s, o)
            z = QLinearMatMul(a, s, o, b, columns, cb, s, o) }"""
        a, b = (np.arange(n, dtype="u1").reshape(2, -1, k) for n, k in ((24, 4), (40, 5)))
        rows = np.exp2(-np.arange(6, dtype="f4")).reshape(2, 3, 1)
        columns = np.exp2(-np.arange(2, 12, dtype="f4") // 2).reshape(2, 1, 5)
        ra, cb = (np.arange(x.size, dtype="u1").reshape(x.shape) for x in (rows, columns))
        constants = {"rows": rows, "ra": ra, "b": b, "columns": columns, "cb": cb}
        model = model_of(text, s=np.float32(2), o=np.uint8(1), **constants)
        right = (b - cb.astype("f8")) * columns
        reals = {"y": (a - ra.astype("f8")) * rows @ right, "z": (a - 1.0) * 2 @ right}
        expected = {n: np.clip(np.rint(r / 2) + 1, 0, 255).astype("u1") for n, r in reals.items()}
        self.assert_as_peer(model, {"a": a}, expected=expected)

    def test_a_column_of_biases_in_a_model_without_the_standard_opset(self):
        text = "(uint8[3, 4] a) => (y) { y = com.microsoft.QGemm(a, s, z, b, scales, zeros, bias) }"
        constants = {"s": np.float32(0.5), "z": np.uint8(2), "scales": np.float32([0.1, 0.3])}
        constants |= {"b": np.arange(8, dtype="i1").reshape(4, 2), "zeros": np.int8([0, 0])}
        model = with_microsoft(model_of(text, bias=np.int32([[100], [-7], [9]]), **constants))
        inputs = {"a": np.arange(12, dtype="u1").reshape(3, 4)}
        expected = peer_outputs(model, inputs)
        del model.opset_import[0]
        self.assert_as_peer(model, inputs, expected=expected)

    def test_a_reflection_of_uneven_parts_in_portable_source(self):
        model = model_of('(float[4] x) => (y) { y = Pad<mode="reflect">(x, pads) }', pads=[-1, 2])
        with Workspace() as work:
            outputs = work.run(model, {"x": np.float32([0, 1, 2, 3])}, "--target", "cpp")
        self.assertEqual(outputs["y"].tolist(), [1, 2, 3, 2, 1])

    def test_long_frames_on_avx512(self):
        text = "(float[1, 1, 1760] x) => (y) { y = Conv<strides=[160]>(x, w) }"
        with Workspace() as work:
            model = model_of(text, w=floats(257, 1, 512))
            work.convc("compile", model, "--target", "x86-avx512", "-o", "out")
            self.assertTrue((work.path / "out/libmodel.a").exists())

    def test_a_product_of_more_than_matrices_from_opset_29(self):
        text = "(float[2, 3, 4] x) => (y) { y = Gemm<transA=1, alpha=2.0>(x, w, k) }"
        x, w, k = floats(2, 3, 4), floats(3, 5), floats(5)
        expected = {"y": 2 * x.transpose(0, 2, 1) @ w + k}
        self.assert_as_peer(model_of(text, 29, w=w, k=k), {"x": x}, expected=expected)
