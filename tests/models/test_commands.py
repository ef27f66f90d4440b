"""The flags of --whole, each on a small model whose answer NumPy gives."""

import json
import unittest

import numpy as np
from onnx import helper
from support import TOOL, Workspace, floats, model_of, relative_error

WEIGHTS = floats(8, 4, 3, 3) / 6
X = floats(2, 4, 9, 11)


def small_model(sizes="n, 4, h, w"):
    return model_of(
        f"""(float[{sizes}] x) => (float[n, 8, a, b] y, float[n, 8, 1, 1] mean) {{
            sums = Conv(x, weights)
            y = Relu(sums)
            mean = GlobalAveragePool(y)
        }}""",
        weights=WEIGHTS,
    )


def sums_of(x):
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), (3, 3), (2, 3))
    return np.einsum("ncyxij,ocij->noyx", windows, WEIGHTS).astype(np.float32)


class Commands(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)

    def assert_close(self, actual, expected):
        self.assertLess(relative_error(actual, expected), 1e-5)

    def compiled(self, folder, *flags):
        self.work.convc("compile", small_model("2, 4, 9, 11"), "-o", folder, *flags)
        return (self.work.path / folder / "libmodel.a").read_bytes()

    def test_every_target_and_way_of_packing(self):
        y = np.maximum(sums_of(X), 0)
        targets = [["--target", name] for name in ("reference", "x86", "arm", "cpp")]
        for flags in (*targets, ["--pack", "build"], ["--threads", 3]):
            with self.subTest(flags=flags):
                outputs = self.work.run(small_model(), {"x": X}, *flags)
                self.assert_close(outputs["y"], y)
                self.assert_close(outputs["mean"], y.mean((2, 3), keepdims=True))

    def test_channels_last(self):
        outputs = self.work.run(small_model(), {"x": X.transpose(0, 2, 3, 1)}, "--layout", "nhwc")
        self.assert_close(outputs["y"], np.maximum(sums_of(X), 0).transpose(0, 2, 3, 1))

    def test_a_part_of_the_graph(self):
        first = self.work.run(small_model(), {"x": X}, "--to", "sums", outputs=["sums"])
        self.assert_close(first["sums"], sums_of(X))
        second = self.work.run(small_model(), first, "--from", "sums", "--to", "y", outputs=["y"])
        np.testing.assert_array_equal(second["y"], np.maximum(first["sums"], 0))

    def test_shape_fixes_and_frees_sizes(self):
        for model, shape, expected in (
            (small_model(), "x=1,4,8,8", [1, 8, 6, 6]),
            (small_model("1, 4, 8, 8"), "x=1,4,?,8", [1, 8, "?", 6]),
        ):
            self.work.convc("compile", model, "--shape", shape, "--target=host", "-o", "out")
            manifest = json.loads((self.work.path / "out/model.manifest.json").read_text())
            self.assertEqual(manifest["outputs"][0]["shape"], expected)

    def test_functions_of_the_model_are_inlined(self):
        model = model_of(
            """(float[3] x) => (float[3] y) { y = local.Twice <slope = 0.5> (x) }
            <domain: "local", opset_import: ["": 21]>
            Twice <slope> (a) => (c) {
                b = LeakyRelu <alpha: float = @slope> (a)
                c = LeakyRelu <alpha: float = @slope> (b)
            }"""
        )
        outputs = self.work.run(model, {"x": np.float32([-4, 0, 2])}, "--target", "reference")
        self.assertEqual(outputs["y"].tolist(), [-1, 0, 2])

    def test_names_stay_text(self):
        name = '/a:b.c "*/ \\ %s ??/ <script>'
        node = helper.make_node("Neg", [name], [name + "2"], name)
        ports = [[helper.make_tensor_value_info(x, 1, ["n"])] for x in (name, name + "2")]
        model = helper.make_model(helper.make_graph([node], "g", *ports))
        self.assertEqual(
            self.work.run(model, {name: np.float32([1, 2])})[name + "2"].tolist(), [-1, -2]
        )
        self.work.convc("explain", model, "--report", "page.html")
        self.assertNotIn("<script>", (self.work.path / "page.html").read_text())

    def test_a_manifest_rebuilds_its_plans(self):
        chosen = self.compiled(
            "chosen", "--target=host", "--set=algorithm=winograd", "--pack=build"
        )
        self.assertEqual(
            self.compiled("again", "--plan", "chosen/model.manifest.json", "--pack", "build"),
            chosen,
        )

    def test_more_weights_than_a_program_can_link_are_refused(self):
        layers = " ".join(f"x{i + 1} = Conv(x{i}, w)" for i in range(260))
        weights = np.ones((1024, 1024, 1, 1), np.float32)
        model = model_of(f"(float[1, 1024, 1, 1] x0) => (x260) {{ {layers} }}", w=weights)
        # Each of the target's two variants packs each layer's weights anew.
        self.assertRegex(self.work.refusal(model, "--pack=build"), "--no-embed.*--pack load")

        # Winograd's transform and each plan enlarge a kernel's weights.
        np.save(self.work.path / "w.npy", np.ones((512, 3, 3, 512), np.float32))
        layer = {"input": [1, 64, 64, 512], "out_channels": 512, "kernel": 3, "bias": False}
        kernels = [{**layer, "name": f"k{i}", "weights_file": "w.npy"} for i in range(32)]
        (self.work.path / "k.json").write_text(json.dumps({"kernels": kernels}))
        tiles = "--set=algorithm=winograd tile_height=4 tile_width=4 packs_taps=0"
        message = self.work.call(TOOL, "compile", "k.json", tiles, "-o", "out", status=2)
        self.assertIn("--no-embed", message)

    def test_limits_on_error_and_on_packed_size(self):
        model = model_of(
            "(float[1, 64, 56, 56] x) => (float[1, 64, 54, 54] y) { y = Conv(x, w) }",
            w=floats(64, 64, 3, 3),
        )
        size = 4 * 64 * 64 * 9
        self.assertGreater(self.work.explain(model)["packed_bytes"], 2.5 * size)
        self.assertLessEqual(
            self.work.explain(model, "--max-packed", 2.5)["packed_bytes"], 2.5 * size
        )
        report = self.work.convc("verify", model, "--max-error", 1e-6, "--layout", "nhwc")
        self.assertLess(float(report.splitlines()[1].split()[-3]), 1e-6)

    def test_bench_reports_each_step(self):
        report = json.loads(
            self.work.convc(
                "bench", small_model(), "--shape", "x=1,4,9,9", "--json", "--seconds", 0.01
            )
        )
        for key in ("seconds", "prepare_seconds", "workspace_bytes", "packed_bytes"):
            self.assertGreater(report[key], 0, key)
        self.assertAlmostEqual(sum(step["share"] for step in report["steps"]), 1)

    def test_a_tuning_file_is_written_and_followed(self):
        flags = ["--shape", "x=1,4,9,9"]
        self.work.convc("tune", small_model(), *flags, "--seconds", 2, "-o", "tuned.json")
        self.assertIn(
            "passed", self.work.convc("verify", small_model(), *flags, "--tuning", "tuned.json")
        )
