"""--reproducible gives the same bits on every CPU target, and on any number of threads."""

import json
import unittest

import numpy as np
import onnx
from random_graphs import RandomGraph
from random_programs import RandomProgram
from same_bits import BUILDS, common_digest, digest_in
from support import ROOT, Workspace, floats, model_of
from test_c_api import STRICT
from test_products import attention, tokens, typical
from test_recurrent_streams import RecurrentChain
from test_tiles import gated_net, sloping

STORED = ROOT / "tests/stored/2.0"
NATIVE_AND_ARM = (BUILDS[1], BUILDS[3])


def stored_inputs():
    return {"x": (np.arange(8 * 20 * 24) * 7919 % 1009 / 256 - 2).astype("f").reshape(1, 8, 20, 24)}


def layer():
    text = "(float[1,16,24,24] x) => (y) { a = Conv<pads=[1,1,1,1]>(x, w) y = Mul(a, a) }"
    return model_of(text, w=floats(16, 16, 3, 3))


class Reproducible(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)

    def test_random_graphs(self):
        for graph in (RandomGraph(1), RandomGraph(6), RandomProgram(5)):
            flags = ["--typical", "x=" + ",".join(map(str, graph.shape))]
            with self.subTest(graph.shape):
                common_digest(self.work, graph.model(), {"x": graph.input()}, *flags)

    def test_f16_storage_and_fast_products(self):
        for flags in (["--dtype", "f16"], ["--precision", "fast"]):
            with self.subTest(flags):
                model, inputs = attention(1, "n"), tokens(1, 77)
                common_digest(self.work, model, inputs, *typical(64), *flags, builds=NATIVE_AND_ARM)

    def test_tiles_with_global_pools(self):
        flags = ["--typical", "1,3,200,240", "--max-workspace", "1MB"]
        inputs = {"x": sloping(1, 3, 211, 187)}
        builds = ("--target host --threads 3", BUILDS[3])
        common_digest(self.work, gated_net(), inputs, *flags, builds=builds)

    def test_a_stream(self):
        chain = RecurrentChain(2)
        model, inputs = chain.model(), chain.inputs(150)
        flags = ["--stream", "--chunk", 7]
        common_digest(self.work, model, inputs, *flags, builds=NATIVE_AND_ARM)

    def test_denormals_zeros_and_numbers_that_are_not_finite(self):
        text = """(float[1,16,12,12] x) => (y, z, most) { a = Relu(x) y = Conv(a, w)
            z = Conv<pads=[1,1,1,1]>(x, v) most = MaxPool<kernel_shape=[2,2]>(x) }"""
        model = model_of(text, w=floats(24, 16, 1, 1), v=floats(16, 16, 3, 3))
        x = floats(1, 16, 12, 12) * np.float32(1e-40)
        x[0, :, 0, :4], x[0, 2, 5, 5], x[0, 3, 9, 9] = [0, -0.0, -0.0, 0], np.nan, -np.inf
        results = [
            self.work.run(model, {"x": x}, "--reproducible", *build.split()) for build in BUILDS
        ]
        self.assertGreater(np.count_nonzero(results[0]["y"]), 3000)
        for name in results[0]:
            bits = {np.where(np.isnan(each[name]), 1, each[name]).tobytes() for each in results}
            self.assertEqual(len(bits), 1, name)

    def test_the_callers_float_mode_does_not_count_and_is_kept(self):
        def says(*flags):
            self.work.convc("compile", layer(), "-o", "out", "--target", "x86-avx2", *flags)
            app = ROOT / "tests/models/float_mode_app.c"
            self.work.call(*STRICT, "-Iout", app, "out/libmodel.a", "-lm", "-pthread", "-o", "app")
            return self.work.call("./app")

        self.assertEqual(says("--reproducible"), "equal bits, and the same mode\n")
        self.assertEqual(says(), "other bits, and the same mode\n")

    def test_the_digest_follows_the_data_and_a_program_prints_it_too(self):
        def digest(seed, *flags):
            inputs = {"x": floats(1, 16, 24, 24, seed=seed)}
            return self.work.verify(layer(), inputs, "--reproducible", *flags)

        digest(0, "--target", "arm", "--program", "probe")
        there = digest_in(self.work.call("qemu-aarch64", "-cpu", "cortex-a53", "probe"))
        self.assertEqual(digest_in(digest(0)), there)
        self.assertNotEqual(digest_in(digest(1)), there)

    def test_a_stored_manifest_gives_its_bits_on_any_target(self):
        """Never regenerate these files: users hold such digests."""
        model = onnx.load(STORED / "varied.onnx")
        for name, stored in json.loads((STORED / "digests.json").read_text()).items():
            flags = [*stored["flags"], "--plan", STORED / f"varied.{name}.manifest.json"]
            for target in ("x86-avx2", "host") if stored["flags"] else ("host", "arm-neon", "cpp"):
                with self.subTest(name, target=target):
                    report = self.work.verify(model, stored_inputs(), *flags, "--target", target)
                    self.assertEqual(digest_in(report), stored["digest"])

    def test_a_manifest_of_other_layers_or_without_the_flag_is_refused(self):
        plan = ["--plan", STORED / "varied.f32.manifest.json", "--target", "arm"]
        self.assertIn("cannot give the same bits", self.work.refusal(gated_net(), *plan))
        plain = ["--plan", STORED.parent / "1.1/mixed.load.manifest.json", "--reproducible"]
        self.assertIn("not built with --reproducible", self.work.refusal(layer(), *plain))

    def test_what_cannot_keep_the_promise_is_refused_with_the_reason(self):
        for target, reason in (("wasm", "fused multiply-add"), ("opencl", "quotients and roots")):
            self.assertIn(reason, self.work.refusal(layer(), "--reproducible", "--target", target))
        doubles = model_of("(double[5] x) => (y) { y = Sin(x) }")
        self.assertIn('node "y" has a function', self.work.refusal(doubles, "--reproducible"))
