"""The Python module, laid out around the built tool as the wheel has it."""

import gc
import json
import multiprocessing
import os
import pickle
import shutil
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from support import ROOT, TOOL, Workspace, floats, model_of, relative_error
from test_c_api import joiner

SITE = tempfile.TemporaryDirectory(prefix="site packages ")
FOLDER = Path(SITE.name)
shutil.copytree(ROOT / "tools/python/convc", FOLDER / "convc")
(FOLDER / "convc/bin").symlink_to(Path(TOOL).resolve().parent)
sys.path.insert(0, SITE.name)
import convc  # noqa: E402


def tearDownModule():
    SITE.cleanup()


def compiled(model, name="model", **flags):
    onnx.save(model, FOLDER / f"{name}.onnx")
    return convc.compile(FOLDER / f"{name}.onnx", **flags)


def joined(a, b):
    return a[:, :1] + 10 * a[:, 1:] + 100 * b


class Module(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.model = compiled(joiner(), "my joiner", threads=2, typical={"a": (1, 2, 4096)})

    def check(self, a, b, model=None):
        self.assertLess(relative_error((model or self.model)(a, b), joined(a, b)), 1e-6)

    def test_sizes_may_change_and_results_are_kept(self):
        first = self.model(np.float32([[[1], [4]]]), b=np.float32([[[7]]]))
        for size in (5000, 1, 9):
            self.check(floats(1, 2, size), floats(1, 1, size))
        self.assertEqual(first.tolist(), [[[741]]])
        self.assertEqual(self.model.inputs[1], convc.Port("b", np.dtype("f4"), (1, 1, None)))

    def test_strided_unaligned_and_read_only_arrays_are_taken(self):
        b = floats(1, 1, 6)
        unaligned = np.frombuffer(b"x" + b.tobytes(), np.float32, offset=1).reshape(b.shape)
        self.check(floats(1, 12, 2).transpose(0, 2, 1)[..., ::-2], unaligned)

    def test_several_outputs_of_other_types_and_ranks(self):
        text = "(float[3] x, float k) => (y, z) { y = Greater(x, k)\n z = Neg(k) }"
        y, z = compiled(model_of(text))(np.float32([1, 2, 3]), np.float32(2))
        self.assertEqual((y.dtype, y.tolist()), (bool, [False, False, True]))
        self.assertEqual((z.shape, z), ((), -2))

    def test_bad_arrays_raise_the_cause_and_do_no_harm(self):
        a, b = floats(1, 2, 3), floats(1, 1, 3)
        for inputs, cause in [
            ((a, floats(1, 1, 4)), 'Concat node "join"'),
            ((a[0], b), r'"a".*\[2, 3\]'),
            ((a.reshape(1, 2, 3, *[1] * 9), b), '"a"'),
            ((a, b.astype(np.float64)), '"b" has type float64.*float32'),
            ((a, b.astype(">f4")), '"b" has type >f4'),
            ((a,), r"inputs are \['a', 'b'\]"),
        ]:
            self.assertRaisesRegex(convc.InputError, cause, self.model, *inputs)
            self.check(a, b)

    def test_the_tools_messages_are_raised(self):
        unknown = model_of("(float[2] x) => (y) { y = local.Mystery(x) }")
        self.assertRaisesRegex(convc.InputError, "Mystery", compiled, unknown)
        self.assertRaisesRegex(convc.InputError, "absent", convc.compile, "absent.onnx")
        self.assertRaisesRegex(convc.InputError, "--no-such", compiled, joiner(), no_such=1)
        self.assertRaisesRegex(convc.Error, "save", compiled, joiner(), target="arm-neon")

    def test_threads_may_share_a_model(self):
        def work(size):
            for seed in range(30):
                self.check(floats(1, 2, size, seed=seed), floats(1, 1, size, seed=seed))

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, [20000, 3, 7777, 50000]))

    def test_other_threads_run_meanwhile(self):
        a, b = floats(1, 2, 1 << 21), floats(1, 1, 1 << 21)
        self.model(a, b)
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        # Now only a call that releases the GIL lets the other thread go on.
        sys.setswitchinterval(1000)
        go, went = threading.Event(), threading.Event()
        threading.Thread(target=lambda: go.wait() and went.set()).start()
        go.set()
        for _ in range(1000):
            if not went.is_set():
                self.model(a, b)
        self.assertTrue(went.is_set())

    def test_models_of_one_name_keep_their_own_weights_and_are_unloaded(self):
        a, b = floats(1, 2, 5), floats(1, 1, 5)
        gc.collect()
        loaded = Path("/proc/self/maps").read_text().count("model.so")
        doubled = compiled(joiner(2), "my joiner", no_embed=True, pack="build", threads=2)
        self.assertLess(relative_error(doubled(a, b), 2 * joined(a, b)), 1e-6)
        self.check(a, b)
        del doubled
        gc.collect()
        self.assertEqual(Path("/proc/self/maps").read_text().count("model.so"), loaded)

    def test_a_forked_child_can_call(self):
        a, b = floats(1, 2, 9000), floats(1, 1, 9000)
        expected = self.model(a, b)
        if (child := os.fork()) == 0:
            os._exit(int(not np.array_equal(self.model(a, b), expected)))
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_a_result_may_be_the_next_input(self):
        a, state = np.zeros((1, 2, 3), np.float32), np.ones((1, 1, 3), np.float32)
        for _ in range(3):
            state = self.model(a, state)
        self.assertEqual(state.tolist(), [[[1e6] * 3]])

    def test_a_model_called_bridge_takes_empty_arrays_and_is_saved_for_any_x86(self):
        text = "(int64[n] x) => (y) { y = Gather(table, x) }"
        model = compiled(model_of(text, table=np.float32([5, 6])), "bridge")
        self.assertEqual(model(np.int64([1])), 6)
        self.assertEqual(model(np.frombuffer(b"x", np.int64, count=0, offset=1)).shape, (0,))
        self.assertRaisesRegex(convc.InputError, "Gather", model, np.int64([2]))
        model.save(FOLDER / "saved")
        manifest = json.loads((FOLDER / "saved/bridge.manifest.json").read_text())
        self.assertEqual(manifest["target"], "x86")

    def test_save_keeps_the_flags_that_it_does_not_replace(self):
        with Workspace() as work:
            self.model.save(work.path / "out", target="arm-neon", system="android", name="j")
            manifest = json.loads((work.path / "out/j.manifest.json").read_text())
            self.assertEqual((manifest["target"], manifest["system"]), ("arm-neon", "android"))
            self.assertEqual(manifest["inputs"][0]["typical"], [1, 2, 4096])
            environment = {**os.environ, "PYTHONPATH": SITE.name}
            version = work.call(sys.executable, "-m", "convc", "--version", env=environment)
            self.assertEqual(version, work.call(TOOL, "--version"))
            self.assertEqual(version, f"convc {convc.__version__}\n")
            self.assertRaisesRegex(
                convc.InputError, "another machine.*android", convc.load, work.path / "out"
            )

    def test_numbers_take_their_inputs_types(self):
        text = """(float[3] x, float k, int32[1] n, bool b) => (y, m, c) {
            y = Mul(x, k)  m = Neg(n)  c = Not(b)
        }"""
        model, x = compiled(model_of(text)), np.float32([1, 2, 3])
        for numbers in [(2, 7, True), (2.0, 7.0, 1)]:
            results = [each.tolist() for each in model(x, *numbers)]
            self.assertEqual(results, [[2, 4, 6], [-7], False])
        for inputs, cause in [
            ((1.0, 2, 7, True), '"x".*needs an array'),
            ((x, 1e39, 7, True), '"k".*cannot hold'),
            ((x, 10**400, 7, True), '"k".*cannot hold'),
            ((x, 2, 7.5, True), '"n".*cannot hold 7.5'),
            ((x, 2, 2**31, True), '"n".*cannot hold'),
            ((x, 2, float("nan"), True), '"n".*cannot hold'),
            ((x, 2, 7, 2), '"b".*cannot hold'),
        ]:
            self.assertRaisesRegex(convc.InputError, cause, model, *inputs)

    def test_constants_may_be_arrays_and_numbers(self):
        graph = model_of(
            "(float[3] x, float[3] w, float k) => (y) { p = Mul(x, w)  y = Add(p, k) }"
        )
        x, w = np.float32([1, 2, 3]), np.float32([10, 0, 20, 0, 30])[::2]
        model = compiled(graph, constant={"w": w, "k": 0.5})
        w[:] = 0
        with Workspace() as work:
            model.save(work.path, target="host")
            for each in (model, convc.load(work.path)):
                self.assertEqual(each(x).tolist(), [10.5, 40.5, 90.5])
        for value, cause in [(np.zeros(3), "--constant w=.*holds"), (None, '"w" is neither')]:
            self.assertRaisesRegex(convc.InputError, cause, compiled, graph, constant={"w": value})

    def test_a_pickle_needs_no_file_and_no_compiler(self):
        a, b = floats(1, 2, 5), floats(1, 1, 5)
        apart = compiled(joiner(), "gone", no_embed=True, pack="build")
        (FOLDER / "gone.onnx").unlink()
        pickled = pickle.dumps(apart)
        del apart
        with mock.patch.dict(os.environ, PATH=""):
            self.check(a, b, pickle.loads(pickle.dumps(pickle.loads(pickled))))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                results = pool.starmap_async(self.model, [(a, b)] * 2).get(timeout=60)
        np.testing.assert_array_equal(results, [self.model(a, b)] * 2)
        later = self.model.__getstate__() | {"version": 2}
        self.assertRaisesRegex(convc.Error, "version 2", self.model.__setstate__, later)

    def test_a_saved_model_loads_without_its_file_or_a_compiler(self):
        a, b = floats(1, 2, 5), floats(1, 1, 5)
        with Workspace() as work:
            out = work.path / "out"
            compiled(joiner(), "gone").save(out, target="host", no_embed=True)
            (FOLDER / "gone.onnx").unlink()
            with mock.patch.dict(os.environ, PATH=""):
                first = convc.load(out, threads=2)
            self.assertRaisesRegex(convc.InputError, "copy its folder", first.save, out)
            # The command leaves the stored code behind, which must not run in place of its own.
            work.convc("compile", joiner(2), "-o", "out", "--target", "host", name="gone")
            self.assertLess(relative_error(convc.load(out)(a, b), 2 * joined(a, b)), 1e-6)
            self.model.save(out, target="host", name="other")
            self.assertRaisesRegex(convc.InputError, "gone.*other.*name=", convc.load, out)
            stored = out / "other.python"
            stored.write_bytes(stored.read_bytes()[:5000])
            self.check(a, b, convc.load(out, name="other"))
        self.check(a, b, pickle.loads(pickle.dumps(first)))

    def test_load_says_why_a_folder_will_not_do(self):
        whole = {"target": "x86", "system": "linux", "model_version": 1}
        with Workspace() as work:
            for folder in (work.path, work.path / "absent"):
                self.assertRaisesRegex(convc.InputError, "not a saved model", convc.load, folder)
            for manifest, cause in [
                ([], "not a convc manifest"),
                ({"target": "x86", "kernels": []}, "single layers"),
                (whole | {"model_version": 2}, "version 2"),
                (whole | {"target": "arm"}, "another machine.*arm on linux"),
                (whole | {"system": "windows"}, "another machine.*x86 on windows"),
                (whole, "not a complete saved model.*libm.a"),
            ]:
                (work.path / "m.manifest.json").write_text(json.dumps(manifest))
                self.assertRaisesRegex(convc.InputError, cause, convc.load, work.path)
