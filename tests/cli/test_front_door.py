"""What a newcomer meets first: the defaults, `info`, numbers as inputs, and advice in errors."""

import json
import unittest

import numpy as np
from support import TOOL, Workspace, floats, model_of

SCALED = model_of(
    "(float[2] x, float gain, int64 rate) => (y, r) { y = Mul(x, gain) r = Abs(rate) }"
)
# The two branches meet again only where the length is a multiple of 4.
HOURGLASS = model_of(
    """(float[1,1,n] x) => (y) {
        down = Conv<strides=[4]>(x, w)
        up = ConvTranspose<strides=[4]>(down, w)
        y = Concat<axis=1>(up, x)
    }""",
    w=floats(1, 1, 4),
)


class FrontDoor(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)
        np.save(self.work.path / "x.npy", np.float32([1, 2]))

    def test_a_model_becomes_one_function_for_any_x86(self):
        self.assertRegex(self.work.convc("compile", SCALED, "-o", "out"), "model_run.* for x86\n")

    def test_info_describes_a_model_and_what_would_be_refused(self):
        info = json.loads(self.work.convc("info", HOURGLASS, "--json"))
        self.assertEqual(info["operators"], {"Concat": 1, "Conv": 1, "ConvTranspose": 1})
        self.assertEqual([port["name"] for port in info["inputs"] + info["outputs"]], ["x", "y"])
        self.assertRegex(info["sizes"], "multiples? of 4")
        self.assertEqual(info["refusals"], [])
        unknown = model_of("(float[2,2] x) => (y) { y = local.Mystery(x) }")
        self.assertRegex(self.work.convc("info", unknown), "would refuse:\n.*Mystery")

    def test_numbers_take_the_type_of_their_input(self):
        flags = ["--input=x=x.npy", "--input=gain=2.5", f"--constant=rate=-{2**53 + 1}"]
        self.work.convc("run", SCALED, *flags, "--output=y=y.npy", "--output=r=r.npy")
        self.assertEqual(np.load(self.work.path / "y.npy").tolist(), [2.5, 5])
        self.assertEqual(int(np.load(self.work.path / "r.npy")), 2**53 + 1)
        flags[2] = "--input=rate=1.5"
        self.assertIn("1.5", self.work.convc("run", SCALED, *flags, "--output=y=y.npy", status=2))

    def test_a_size_error_says_which_sizes_would_do(self):
        np.save(self.work.path / "odd.npy", floats(1, 1, 10))
        for command, flags in [
            ("run", ["--input=odd.npy", "--output=y.npy"]),
            ("compile", ["--shape=x=1,1,10", "--output=out"]),
        ]:
            with self.subTest(command):
                said = self.work.convc(command, HOURGLASS, *flags, status=2)
                self.assertRegex(said, "multiples? of 4")

    def test_an_output_named_as_a_picture_is_refused(self):
        np.save(self.work.path / "x.npy", floats(1, 1, 8))
        said = self.work.convc("run", HOURGLASS, "--input=x.npy", "--output=y.png", status=2)
        self.assertIn(".npy", said)
        self.assertFalse((self.work.path / "y.png").exists())

    def test_a_missing_toolchain_is_named_with_its_package(self):
        flags = ["--target=arm", "--output=out"]
        said = self.work.convc("compile", SCALED, *flags, status=1, env={"PATH": "/nowhere"})
        self.assertIn("g++-aarch64-linux-gnu", said)

    def test_help_leads_with_models(self):
        text = self.work.call(TOOL, "--help")
        self.assertLess(text.index("model"), text.index("layer"))
