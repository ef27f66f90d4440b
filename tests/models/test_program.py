"""--program writes one file that checks and times a model on another machine."""

import unittest

from support import Workspace, floats, model_of


def model():
    return model_of(
        "(float[1, 8, 9, 9] x) => (y, best) { y = Conv(x, w) best = ArgMax(y) }",
        w=floats(8, 8, 3, 3),
    )


class Program(unittest.TestCase):
    def test_a_benchmark_for_an_arm_board_needs_no_other_file(self):
        with Workspace() as work:
            flags = ["--target", "arm", "--threads", 3, "--seconds", 0.01, "--program", "probe"]
            work.convc("bench", model(), *flags)
            (work.path / "model.onnx").unlink()
            report = work.call("qemu-aarch64", "-cpu", "cortex-a53", "probe")
        self.assertIn("Variant: arm-neon\n", report)
        self.assertEqual(report.count(" ok\n"), 6)
        self.assertEqual(report.count("median"), 3)
        self.assertRegex(report, r"3x3 .* y\n")
        self.assertIn("All checks passed", report)

    def test_a_picture(self):
        dimmed = model_of("(float[1, 3, 9, 9] x) => (y) { y = Sigmoid(x) }")
        with Workspace() as work:
            work.convc("verify", dimmed, "--picture", "nv21", "--std", 255, "--program", "probe")
            self.assertIn("All checks passed", work.call("./probe"))

    def test_on_an_opencl_device(self):
        with Workspace() as work:
            work.convc("bench", model(), "--target=opencl", "--seconds=0.01", "--program=probe")
            report = work.call("./probe")
        self.assertRegex(report, "Device: .*\nVariant: opencl\n.*\nTensor cores: off\n")
        self.assertEqual((report.count(" ok\n"), report.count("median")), (2, 1))

    def test_a_wrong_answer_fails(self):
        inputs = {"x": floats(1, 8, 9, 9)}
        with Workspace() as work:
            work.verify(model(), inputs, "--program", "probe")
            self.assertNotIn("median", work.call("./probe"))
            program = work.path / "probe"
            row = inputs["x"].tobytes()[:36]
            program.write_bytes(program.read_bytes().replace(row, bytes(36)))
            work.call("./probe", status=1)
