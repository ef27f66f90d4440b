"""`convc quantize`: its files keep their budget in ONNX Runtime, and bad input loses nothing."""

import json
import unittest

import numpy as np
import onnx
from PIL import Image
from support import TOOL, Workspace, floats, model_of, peer_session

# Its cost model favours 8 bits, and it need not be this machine.
TARGET = ("--target", "x86-avx512")


def weights(*shape, seed=0):
    return floats(*shape, seed=seed) / np.float32(np.prod(shape[1:]) ** 0.5)


def mean_errors(model, original, samples):
    sessions = peer_session(model), peer_session(original)
    errors = [
        [
            np.linalg.norm(a - b) / np.linalg.norm(b)
            for a, b in zip(*(session.run(None, inputs) for session in sessions), strict=True)
        ]
        for inputs in samples
    ]
    return np.mean(errors, axis=0)


def one_layer():
    return model_of("(float[1, 4, 6, 6] x) => (y) { y = Conv(x, w) }", w=weights(4, 4, 1, 1))


class Case(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)
        self.data = self.work.path / "data"
        self.data.mkdir()

    def quantize(self, *flags, output="out.onnx", **options):
        command = ["quantize", "model.onnx", "--calibrate", "data", "-o", output, *TARGET, *flags]
        return self.work.call(TOOL, *command, **options)

    def quantized(self, model, samples, budget, *flags):
        """The file, and the report with its layers by name."""
        if not (self.work.path / "model.onnx").exists():
            onnx.save(model, self.work.path / "model.onnx")
        for number, inputs in enumerate(samples):
            np.savez_compressed(self.data / f"{number:02}", **inputs)
        report = json.loads(self.quantize("--budget", budget, "--json", *flags))
        for output in report["outputs"]:
            self.assertLessEqual(max(output["error"], output["held_back_error"]), budget)
        report["layers"] = {layer["name"]: layer for layer in report["layers"]}
        return onnx.load(self.work.path / "out.onnx", load_external_data=False), report

    def assert_forms(self, report, **forms):
        found = {name: report["layers"][name] for name in forms}
        self.assertEqual({k: f"{x['type']} {x['weights']}" for k, x in found.items()}, forms)


class Models(Case):
    def test_convolutions_with_open_sizes_external_data_and_metadata(self):
        model = model_of(
            """(float[n, 32, h, w] x) => (float[n, 32, h, w] z, float[n, 32, a, b] y) {
                first = Conv (x, w1)
                normal = BatchNormalization(first, scale, shift, shift, scale)
                r = Relu(normal)
                second = Conv <group = 2> (r, w2, shift)
                z = Add(second, r)
                both = Concat <axis = 1> (z, r)
                y = ConvTranspose <strides = [2, 2]> (both, w3)
            }""",
            opset=12,
            w1=weights(32, 32, 1, 1),
            w2=weights(32, 16, 1, 1),
            w3=weights(64, 32, 2, 2),
            scale=1 + abs(floats(32)),
            shift=floats(32, seed=1) / 4,
        )
        model.graph.node[0].name = hostile = "<script>\x1b[2J"
        model.doc_string = "A test"
        onnx.helper.set_model_props(model, {"names": "{0: 'cat'}"})
        stored = onnx.load_from_string(model.SerializeToString())
        onnx.save(stored, self.work.path / "model.onnx", save_as_external_data=True)
        samples = [{"x": floats(1, 32, 24 + i % 3, 32, seed=i)} for i in range(12)]
        written, report = self.quantized(model, samples[:8], 0.05, "--report", "page.html")

        onnx.checker.check_model(written, full_check=True)
        self.assertEqual((report["samples"], report["held_back_samples"]), (6, 2))
        self.assert_forms(report, **{hostile: "8-bit s8", "y": "8-bit s8"})
        self.assertLess(report["bytes"], 0.4 * report["float_bytes"])
        for field in ("doc_string", "metadata_props"):
            self.assertEqual(getattr(written, field), getattr(model, field))
        for field in ("input", "output"):
            self.assertEqual(getattr(written.graph, field), getattr(model.graph, field))
        reported = [output["held_back_error"] for output in report["outputs"]]
        np.testing.assert_allclose(mean_errors(written, model, samples[3:8:4]), reported, 0.02)
        self.assertLess(mean_errors(written, model, samples[8:]).max(), 0.05)
        page = (self.work.path / "page.html").read_text()
        self.assertIn("&#60;script&#62;", page)
        self.assertNotIn("<script>", page)

    def test_products_a_table_shared_weights_a_branch_and_integers(self):
        model = model_of(
            """(int64[64] ids, bool flag) => (float[64, 128] y, int64[2] sizes) {
                rows = Gather(table, ids)
                once = MatMul(rows, shared)
                biased = Add(bias, once)
                twice = MatMul(biased, shared)
                picked = If(flag) <
                    then_branch = a () => (float[64, 128] t) { t = Add(twice, biased) },
                    else_branch = b () => (float[64, 128] e) { e = Identity(twice) }>
                turned = Transpose(last)
                y = local.Dense(picked, turned, bias)
                sizes = Shape(y)
            }
            <domain: "local", opset_import: ["": 21]>
            Dense (a, b, c) => (d) { d = Gemm <alpha = 0.5, beta = 2.0, transB = 1> (a, b, c) }""",
            table=floats(200, 128),
            shared=weights(128, 128),
            last=weights(128, 128, seed=1),
            bias=floats(128),
        )
        ids = np.random.default_rng(0).integers(0, 200, (12, 64))
        samples = [{"ids": row, "flag": np.array(i % 3 > 0)} for i, row in enumerate(ids)]
        written, report = self.quantized(model, samples[:8], 0.05)

        onnx.checker.check_model(written, full_check=True)
        forms = {"rows": "float s8", "once": "8-bit s8", "twice": "8-bit s8", "y/d": "8-bit s8"}
        self.assert_forms(report, **forms)
        matrices = [x for x in written.graph.initializer if list(x.dims) == [128, 128]]
        self.assertEqual([x.data_type for x in matrices], [onnx.TensorProto.INT8] * 2)
        self.assertLess(mean_errors(written, model, samples[8:]).max(), 0.05)

    def test_uneven_channels_are_equalised_and_a_harmful_layer_stays_float(self):
        # One channel is far wider than the rest, and the last layer subtracts near equals.
        widths = np.float32([30, *[1] * 63])
        half = weights(32, 64, 1, seed=1)
        mixer = weights(64, 32, 1)
        model = model_of(
            """(float[1, 64, 256] x) => (y) {
                head = Conv(x, w1)
                r = Relu(head)
                body = Conv(r, w2)
                y = Conv(body, w3)
            }""",
            w1=weights(64, 64, 1) * widths[:, None, None],
            w2=np.concatenate([half, half + weights(32, 64, 1) / 8]) / widths[:, None],
            w3=np.concatenate([mixer, -mixer], axis=1),
        )
        samples = [{"x": floats(1, 64, 256, seed=i)} for i in range(12)]
        written, report = self.quantized(model, samples[:8], 0.1)

        self.assert_forms(report, head="8-bit s8", body="8-bit s8")
        self.assertEqual(report["layers"]["y"]["type"], "float")
        self.assertGreater(report["layers"]["y"]["input_harm"], 0.1)
        self.assertTrue(report["layers"]["body"]["equalised"])
        self.assertNotIn("Mul", [node.op_type for node in written.graph.node])
        self.assertLess(mean_errors(written, model, samples[8:]).max(), 0.1)

    def test_rounding_and_bias_make_up_for_each_weights_error(self):
        w = weights(16, 64, 1)
        model = model_of("(float[1, 64, 64] x) => (y) { y = Conv(x, w) }", w=w)
        # The channels are alike, and far from zero.
        arrays = [floats(1, 1, 64, seed=i) + floats(1, 64, 64, seed=i) / 50 + 2 for i in range(12)]
        samples = [{"x": x} for x in arrays]
        _, report = self.quantized(model, samples, 0.05)

        step = abs(w).max(axis=1, keepdims=True) / 127
        nearest = model_of(
            "(float[1, 64, 64] x) => (y) { y = Conv(x, w) }", w=step * (w / step).round()
        )
        plain = mean_errors(nearest, model, samples)[0]
        self.assertLess(report["layers"]["y"]["weights_harm"], plain / 4)

    def test_a_rare_peak_is_not_clipped_and_leaves_room_for_a_larger_one(self):
        model = model_of("(float[1, 64, n] x) => (y) { y = Conv(x, w) }", w=weights(64, 64, 1))
        samples = [{"x": floats(1, 64, 16384, seed=i)} for i in range(8)]
        samples[0]["x"][0, 0, 0] = 12
        written, report = self.quantized(model, samples, 0.1)

        self.assert_forms(report, y="8-bit s8")
        peak = {"x": np.zeros((1, 64, 1), np.float32)}
        peak["x"][0, 0, 0] = 16
        self.assertLess(mean_errors(written, model, [peak])[0], 0.03)

    def test_weights_get_16_bits_only_where_that_is_enough(self):
        w = weights(64, 64)
        model = model_of(
            """(float[4, 64] x) => (y) {
                first = MatMul(x, w1)
                second = MatMul(x, w2)
                difference = Sub(first, second)
                y = MatMul(difference, w3)
            }""",
            w1=w,
            w2=w + weights(64, 64, seed=1) / 1000,
            w3=weights(64, 64, seed=2),
        )
        samples = [{"x": floats(4, 64, seed=i)} for i in range(40)]
        written, report = self.quantized(model, samples[:36], 0.004)

        self.assert_forms(report, first="float f32", second="float f32", y="float f16")
        self.assertLess(mean_errors(written, model, samples[36:]).max(), 0.004)

    def test_an_old_opset_and_a_budget_that_allows_no_8_bit_layer(self):
        model = model_of(
            """(float[1, 4, 6, 6] x) => (float[1, 2, 12, 4] y, float[2, 1] top) {
                c = Conv(x, w)
                clipped = Clip <min = -1.0, max = 0.5> (c)
                padded = Pad <pads = [0, 0, 0, 1, 0, 0, 0, 0], value = 2.0> (clipped)
                cut = Slice <starts = [0], ends = [2], axes = [3]> (padded)
                left, right = Split <axis = 1, split = [2, 2]> (cut)
                large = Upsample <scales = [1.0, 1.0, 2.0, 2.0]> (left)
                kept = Dropout <ratio = 0.3> (large)
                y = Softmax <axis = 2> (kept)
                sums = ReduceSum <axes = [3], keepdims = 0> (right)
                rows = Squeeze <axes = [0]> (sums)
                top, places = TopK <k = 1> (rows)
            }""",
            opset=8,
            w=weights(4, 4, 3, 1)[:, :, :1],
        )
        # As in the first versions of the format, the weights are an input too.
        model.ir_version = 3
        model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [4, 4, 1, 1]))
        samples = [{"x": floats(1, 4, 6, 6, seed=i)} for i in range(3)]
        written, report = self.quantized(model, samples, 1e-5)

        onnx.checker.check_model(written, full_check=True)
        self.assertIn("The budget of 1e-05 allows no 8-bit layer.", report["summary"])
        self.assert_forms(report, c="float f32")
        self.assertEqual([x.name for x in written.graph.input], ["x"])
        self.assertLess(mean_errors(written, model, samples).max(), 1e-5)

    def test_pictures_are_the_arrays_that_their_flags_make(self):
        model = model_of("(float[1, 3, 8, 8] x) => (y) { y = Conv(x, w) }", w=weights(64, 3, 1, 1))
        onnx.save(model, self.work.path / "model.onnx")
        pictures = np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), np.uint8)
        for number, pixels in enumerate(pictures):
            Image.fromarray(pixels).save(self.data / f"{number}.png")
        (self.data / "notes.txt").write_text("not a sample")
        flags = ["--picture", "x=rgb", "--mean", "128", "--std", "64", "--channels", "bgr"]
        table = self.quantize(*flags, output="from_pictures.onnx")
        self.assertRegex(table, r"\ny +Conv +(float|8-bit) +\w+ +\S+ +\d\.\de-0\d")

        for number, pixels in enumerate(pictures):
            (self.data / f"{number}.png").unlink()
            planes = pixels[None, :, :, ::-1].transpose(0, 3, 1, 2).astype(np.float32)
            np.save(self.data / f"{number}.npy", (planes - 128) / 64)
        self.assertEqual(self.quantize().splitlines()[:-1], table.splitlines()[:-1])
        files = [self.work.path / name for name in ("from_pictures.onnx", "out.onnx")]
        self.assertEqual(files[0].read_bytes(), files[1].read_bytes())


class Refusals(Case):
    def assert_refused(self, pattern, *flags, **options):
        (self.work.path / "out.onnx").write_text("earlier")
        before = {path: path.read_bytes() for path in self.work.path.rglob("*") if path.is_file()}
        self.assertRegex(self.quantize(*flags, status=2, **options), pattern)
        after = {path: path.read_bytes() for path in self.work.path.rglob("*") if path.is_file()}
        self.assertEqual(after, before)

    def test_bad_data_is_named(self):
        onnx.save(one_layer(), self.work.path / "model.onnx")
        self.assert_refused("data: the folder has no .npy")
        good = floats(1, 4, 6, 6)
        np.save(self.data / "a.npy", good)
        for array, cause in [
            (floats(1, 4, 6, 5), r"has shape \[1, 4, 6, 5\], but the model takes \[1, 4, 6, 6\]"),
            (good.astype(np.float64), "has type f64"),
            (good * np.float32("nan"), "not finite"),
            (good * np.float32("inf"), "not finite"),
        ]:
            np.save(self.data / "b.npy", array)
            self.assert_refused(f"data/b.npy: .*{cause}")
        (self.data / "b.npy").unlink()
        np.savez(self.data / "b.npz", other=good)
        self.assert_refused('data/b.npz: it has no array for the input "x"')
        (self.data / "b.npz").write_bytes((self.data / "b.npz").read_bytes()[:300])
        self.assert_refused("data/b.npz: the file is damaged")
        Image.new("RGB", (6, 6)).save(self.data / "0.png")
        self.assert_refused("data/0.png: a picture needs --picture")

    def test_no_input_is_overwritten(self):
        onnx.save(
            one_layer(),
            self.work.path / "model.onnx",
            save_as_external_data=True,
            location="weights.bin",
            size_threshold=0,
        )
        np.save(self.data / "a.npy", floats(1, 4, 6, 6))
        (self.work.path / "link.onnx").symlink_to("model.onnx")
        for output in ("./model.onnx", "link.onnx", "weights.bin", "data/a.npy"):
            self.assert_refused("would overwrite", output=output)
        for page in ("model.onnx", "out.onnx"):
            self.assert_refused("--report .* would overwrite", "--report", page)
        self.assert_refused("that is a folder", output="data")
        self.assert_refused("missing: cannot write", output="missing/out.onnx")

    def test_models_that_cannot_be_quantized_say_why(self):
        w, x = weights(4, 4), "(float[1, 4] x) => (y)"
        halves = "h = Cast <to = 10> (x) y = MatMul(h, w)"
        np.save(self.data / "a.npy", floats(1, 4))
        for model, cause in [
            (model_of(x + "{ y = Relu(x) }"), "nothing to quantize"),
            (model_of(x + "{ y = QuantizeLinear(x, s) }", s=np.float32(1)), "quantized already"),
            (model_of(f"{x} {{ {halves} }}", w=w.astype(np.float16)), "its layers are in F16"),
            (model_of(x + "{ y = MatMul(x, w) }", opset=6, w=w), "is of opset 6"),
            (model_of(x + "{ y = Unheard(x) }"), "(?s:.*)not supported"),
        ]:
            onnx.save(model, self.work.path / "model.onnx")
            self.assert_refused(f"model.onnx: .*{cause}")
