"""Names that the runtime, the C library or the compiler also uses."""

import json
import unittest

import numpy as np
from support import TOOL, Workspace, model_of

WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
MODEL_APP = """#include <{first}>
#include <stdio.h>
#include <time.h>
#include "convc/pool.h"
#include "{name}.h"
int main(void) {{
  float x = 3;
  const convc_array input = {{&x, CONVC_F32, {{1, {{1}}}}}};
  convc_session session;
  if (convc_create_session(&session, {name}_model()) || convc_run_session(&session, &input))
    return 1;
  return printf("%s %g", session.model->name, *(float*)session.outputs[0].data) < 0;
}}
"""
KERNEL_APP = """#include <math.h>
#include "math.h"
int main(void) {
  const convc_kernel* kernel = check_kernel();
  return (int)kernel->check_packed(check_packed(), check_packed_size()) + (int)floor(0.5);
}
"""


class Names(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)

    def run_app(self, source, language, *files):
        (self.work.path / "app.c").write_text(source)
        self.work.call("cc", *WARNINGS, "-Iout", "-x", language, "-c", "app.c")
        self.work.call("c++", "app.o", *files, "-pthread", "-o", "app")
        return self.work.call("./app")

    def test_of_models(self):
        model = model_of("(float[1] x) => (y) { y = Neg(x) }")
        for name, language, first in [
            ("tile", "c", "math.h"),  # the runtime has a tile_workspace_size
            ("timer", "c++", "math.h"),  # the C library has a timer_create
            ("features", "c", "stdint.h"),  # all of its headers include a features.h
        ]:
            with self.subTest(name):
                self.work.convc("compile", model, "--target=host", "-o", "out", name=name)
                source = MODEL_APP.format(name=name, first=first)
                self.assertEqual(self.run_app(source, language, f"out/lib{name}.a"), f"{name} -3")

    def test_of_kernels_in_one_file_with_the_runtime(self):
        np.save(self.work.path / "w.npy", np.ones((1, 1, 1, 1), np.float32))
        layer = {"input": [1, 1, 1, 1], "out_channels": 1, "kernel": 1, "bias": False}
        kernels = [{**layer, "name": "check", "weights_file": "w.npy"}]
        (self.work.path / "math.json").write_text(json.dumps({"kernels": kernels}))
        self.work.call(TOOL, "compile", "math.json", "--target=host", "--emit=cpp", "-o", "out")
        self.assertEqual(self.run_app(KERNEL_APP, "c", "-std=c++17", "out/math.cpp"), "")
