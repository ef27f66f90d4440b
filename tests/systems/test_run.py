"""The systems that can run here: Windows under Wine, WebAssembly in node, and Linux with musl."""

import json
import unittest

from support import ROOT, TOOL, Workspace, floats, model_of, relative_error
from test_c_api import STRICT, joiner

APP = ROOT / "tests/models/app.c"
SYSTEMS = {"windows": ("--system", "windows", "--threads", 2), "wasm": ("--target", "wasm")}
WASI = """
const wasi = new (require("wasi").WASI)({version: "preview1", args: ["app"], returnOnExit: false});
const program = new WebAssembly.Module(require("fs").readFileSync(process.argv[1]));
wasi.start(new WebAssembly.Instance(program, {wasi_snapshot_preview1: wasi.wasiImport}));
"""


def small_model():
    return model_of(
        """(float[1, 8, h, w] x) => (float[1, 16, 1, 1] y) {
            dense = Conv <pads = [1, 1, 1, 1]> (x, w1)
            gate = Sigmoid(dense)
            depthwise = Conv <group = 16, strides = [2, 2]> (gate, w2)
            y = GlobalAveragePool(depthwise)
        }""",
        w1=floats(16, 8, 3, 3) / 8,
        w2=floats(16, 1, 3, 3),
    )


class Run(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)

    def test_a_model_matches_the_reference(self):
        for name, flags in SYSTEMS.items():
            report = self.work.verify(small_model(), {"x": floats(1, 8, 19, 23)}, *flags)
            self.assertIn("1 of 1 outputs passed", report, name)

    def test_a_stream_matches_the_reference(self):
        model = model_of("(float[1, 4, n] x) => (y) { y = Conv(x, w) }", w=floats(4, 4, 3))
        inputs = {"x": floats(1, 4, 50)}
        expected = self.work.run(model, inputs, "--target=reference")["y"]
        for name, flags in SYSTEMS.items():
            actual = self.work.run(model, inputs, "--stream", "--chunk=7", *flags)["y"]
            self.assertLess(relative_error(actual, expected), 1e-5, name)

    def test_kernels_match_the_reference(self):
        layer = {"input": [1, 9, 11, 16], "out_channels": 16, "kernel": 3, "pads": 1}
        scales = {
            name: {"scale": 0.01, "zero_point": 128} for name in ("input", "weights", "output")
        }
        kernels = [
            {**layer, "name": "half", "dtype": "f16", "algorithm": "winograd"},
            {**layer, "name": "bytes", "dtype": "u8", "quantization": scales},
        ]
        (self.work.path / "k.json").write_text(json.dumps({"name": "k", "kernels": kernels}))
        for flags in SYSTEMS.values():
            self.assertIn("2 of 2", self.work.call(TOOL, "verify", "k.json", *flags))

    def app_says(self, flags, compiler, *runner):
        self.work.convc("compile", joiner(), "-o", "out", *flags, name="joiner")
        self.work.call(*compiler, *STRICT[1:], "-Iout", APP, "out/libjoiner.a", "-o", "app.exe")
        lines = self.work.call(*runner, "./app.exe").splitlines()
        return dict(line.split(": ", 1) for line in lines)

    def test_an_app_gets_the_results_and_messages_that_it_gets_on_linux(self):
        expected = self.app_says([], ["cc", "-pthread"])
        self.assertEqual(expected["y"], "741 852 963")
        self.assertEqual(self.app_says([], ["musl-gcc", "-static"]), expected)
        mingw = "x86_64-w64-mingw32-gcc"
        for flags in (["--system=windows"], ["--system=windows", "--cc", mingw]):
            self.assertEqual(self.app_says(flags, [mingw], "wine"), expected)
        node = ["node", "--experimental-wasi-unstable-preview1", "--eval", WASI]
        said = self.app_says(["--target=wasm"], ["clang", "--target=wasm32-wasi"], *node)
        self.assertRegex(said["workspace"], r"has 1 bytes, .* and 1 threads")
        self.assertEqual({**said, "workspace": expected["workspace"]}, expected)

    def test_the_cpp_target_builds_for_webassembly(self):
        inputs = {"a": floats(1, 2, 5), "b": floats(1, 1, 5)}
        report = self.work.verify(joiner(), inputs, "--target=cpp", "--system=wasm")
        self.assertIn("1 of 1 outputs passed", report)

    def test_sizes_that_32_bit_addresses_cannot_hold_are_refused(self):
        (self.work.path / "big.c").write_text("""
            #include <stdio.h>
            #include "joiner.h"
            int main(void) {
              const convc_dims inputs[] = {{3, {1, 2, 1 << 29}}, {3, {1, 1, 1 << 29}}};
              printf("%zu %s", joiner_workspace_size(inputs, 1), convc_last_error());
            }""")
        self.work.convc("compile", joiner(), "-o", "out", "--target=wasm", name="joiner")
        self.work.call("clang", "--target=wasm32-wasi", "-Iout", "big.c", "out/libjoiner.a")
        said = self.work.call("node", "--experimental-wasi-unstable-preview1", "-e", WASI, "a.out")
        self.assertRegex(said, "^0 joiner: .* 32-bit addresses")
