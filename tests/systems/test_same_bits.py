"""--reproducible on trained models, which are downloaded, and on other systems."""

import subprocess
import sys
import unittest

import numpy as np
import onnx
from bochs_machine import run_on_avx512
from same_bits import BUILDS, common_digest
from support import ROOT, Workspace, floats
from test_reproducible import STORED, stored_inputs

MODELS = ROOT / ".deps/onnx"
WORDS = np.int64([[101, 7592, 1010, 2088, 999, 102]])
TRAINED = {
    "silero_vad": (
        {"input": floats(1, 576) / 10, "state": floats(2, 1, 128)},
        ["--constant", "sr=16000", "--shape", "input=1,576", "--shape", "state=2,1,128"],
    ),
    "piper_decoder": ({"/Mul_7_output_0": floats(1, 192, 3)}, ["--shape", "1,192,3"]),
    "minilm": (
        {"input_ids": WORDS, "attention_mask": WORDS * 0 + 1, "token_type_ids": WORDS * 0},
        [f"--shape={name}=1,6" for name in ("input_ids", "attention_mask", "token_type_ids")],
    ),
}


def trained(name):
    if not (MODELS / f"{name}.onnx").exists():
        export = [sys.executable, "-m", "benchmarks.models.export", MODELS, name]
        subprocess.run(export, cwd=ROOT, check=True)
    return onnx.load(MODELS / f"{name}.onnx")


class SameBits(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)
        self.varied = onnx.load(STORED / "varied.onnx")

    def test_trained_models(self):
        builds = [build for build in BUILDS if "host" not in build]
        for name, (inputs, flags) in TRAINED.items():
            with self.subTest(name):
                common_digest(self.work, trained(name), inputs, *flags, builds=builds)

    def test_other_systems(self):
        builds = [BUILDS[0], "--target x86-avx2 --system windows", "--target cpp --system wasm"]
        common_digest(self.work, self.varied, stored_inputs(), builds=builds)

    def test_avx512_in_an_emulator(self):
        inputs, flag = stored_inputs(), "--reproducible"
        expected = self.work.run(self.varied, inputs, flag, "--target", "x86-avx2")
        for name, array in run_on_avx512(self.work, self.varied, inputs, expected, flag).items():
            self.assertEqual(array.tobytes(), expected[name].tobytes(), name)
