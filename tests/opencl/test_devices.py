"""Devices that round otherwise, are small or refuse a program, and what stays on a device."""

import json
import os
import struct
import unittest

import numpy as np
from support import ROOT, TOOL, Workspace, model_of

HERE = ROOT / "tests/opencl"
OPENCL = "--target=opencl"
EDGES = np.float32([0, -0.0, 1, -1, 3, 1e-45, 3e-39, 1.2e-38, 3.4e38, np.inf, -np.inf, np.nan])


class Devices(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)

    def with_fault(self, fault):
        """The flag that puts odd_driver.c before the driver."""
        files = [HERE / "odd_driver.c", "-Wl,--no-as-needed", "-lOpenCL", "-o", "odd.so"]
        self.work.call("cc", "-shared", "-fPIC", *files)
        return f"--runner=env LD_PRELOAD=./odd.so FAULT={fault}"

    def test_quotients_and_roots_are_rounded_correctly_where_the_device_does_not(self):
        text = """(float[n] a, float[n] b) => (quotient, third, root) {
            quotient = Div(a, b)
            third = Div(a, three)
            root = Sqrt(a)
        }"""
        any_bits = np.random.default_rng(0).integers(0, 1 << 32, (2, 100000), np.uint32)
        # Among the smallest numbers, halving gives ties.
        ties = [np.arange(99, dtype=np.uint32).view(np.float32), np.full(99, 2, np.float32)]
        edges = np.reshape(np.meshgrid(EDGES, EDGES), (2, -1))
        a, b = np.hstack([any_bits.view(np.float32), edges, ties])
        model = model_of(text, three=np.float32(3))
        outputs = self.work.run(model, {"a": a, "b": b}, OPENCL, self.with_fault("inexact"))
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(outputs["quotient"], a / b)
            np.testing.assert_array_equal(outputs["third"], a / np.float32(3))
            np.testing.assert_array_equal(outputs["root"], np.sqrt(a))

    def test_host_memory_leaves_nothing_on_the_device_and_the_cache_is_bounded(self):
        text = "(float[1, 1, 1, 1] x) => (float[1, 1, 1, 1] y) { k = Conv(x, w) y = Identity(k) }"
        model = model_of(text, w=np.float32([[[[2]]]]))
        self.work.convc("compile", model, OPENCL, "-o", ".")
        self.work.call(
            TOOL, "compile", "model.onnx", OPENCL, "--layers", "--name=layers", "-o", "."
        )
        files = [HERE / "host_app.c", HERE / "odd_driver.c", "libmodel.a", "liblayers.a"]
        libraries = ["-Wl,--no-as-needed", "-lOpenCL", "-lm"]
        self.work.call("cc", "-rdynamic", "-I.", *files, *libraries, "-o", "app")
        cache = self.work.path / "new/cache"
        environment = os.environ | {"CONVC_OPENCL_CACHE": str(cache)}
        expected = [
            "tensor cores: off",
            "after the session: 0 6, freed",
            "tensor cores: off",
            "after the session: 0 6, held",
            "after the last hold: 0 6, freed",
            "too late: 7 6, freed",
            "after the kernel: 0 8, freed",
            "after the kernel: 0 10, freed",
        ]
        self.assertEqual(self.work.call("./app", env=environment).splitlines(), expected)
        modes = [path.stat().st_mode & 0o77 for path in (cache.parent, cache, *cache.iterdir())]
        self.assertEqual(modes, [0] * 4)

        # Other programs now fill every place.
        other = {}
        for group, place in np.ndindex(64, 8):
            path = cache / f"{group:02}-{place}.clbin"
            other[path] = struct.pack("<8sQQQ", b"convcc1", 64 * place + group, 0, 0)
            path.write_bytes(other[path])
        self.assertEqual(self.work.call("./app", env=environment).splitlines(), expected)
        self.assertEqual(set(cache.iterdir()), set(other))
        self.assertIn(sum(path.read_bytes() != other[path] for path in other), (1, 2))

    def test_tensor_cores_fit_in_48_kb(self):
        """This plan's stage cannot be halved, and only one of it fits."""
        kernels = [{"name": "k", "input": [1, 3, 3, 32], "out_channels": 8, "kernel": 1}]
        (self.work.path / "k.json").write_text(json.dumps({"kernels": kernels}))
        plan = "--set=matrix_tile=1 stage_chunks=4 teams=2 team_tiles=4"
        flags = [OPENCL, plan, self.with_fault("small"), "--seconds=0.01"]
        emulation = {"CONVC_OPENCL_TENSOR_CORES": "emulated", "POCL_WORK_GROUP_METHOD": "loops"}
        report = self.work.call(TOOL, "bench", "k.json", *flags, env=os.environ | emulation)
        self.assertIn("Tensor cores for k: emulated.", report)

    def test_a_failed_program_for_tensor_cores_is_reported(self):
        text = "(float[1, 16, 3, 3] x) => (y) { y = Conv(x, w) }"
        model = model_of(text, w=np.ones((8, 16, 1, 1), np.float32))
        flags = [OPENCL, "--set=matrix_tile=1", self.with_fault("nvidia")]
        report = self.work.convc("verify", model, *flags)
        self.assertRegex(report, "Tensor cores for model: off.\nA faster .* did not build")
        self.assertNotIn("1x1 matrix", report)
