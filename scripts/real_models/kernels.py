"""A model's kernels, built by convc with their weights embedded and called through the C API."""

import json
from ctypes import byref, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.build import Compiler, link, run_tool
from benchmarks.c_api import Archive, Shape, tensor_of
from benchmarks.contest.workload import Array, aligned_copy


class Kernels(Archive):
    def __init__(self, convc: Path, model: Path, dtype: str, folder: Path) -> None:
        Compiler(convc).run("compile", model, "--layers", "--dtype", dtype, "-o", folder)
        run_tool(convc.resolve(), "import", model, "--dtype", dtype, "-o", folder)
        super().__init__(link(folder))
        self.steps = json.loads((folder / f"{self.name}.graph.json").read_text())["steps"]
        self.dtype = np.float16 if dtype == "f16" else np.float32

    def run(self, step: dict[str, Any], tensors: dict[str, Array]) -> Array:
        """Computes a kernel's step from the graph's tensors, in the model's own rank."""
        name, shape = step["kernel"], Shape()
        given = (
            tensors[step[key]].astype(self.dtype) for key in ("input", "residual") if key in step
        )
        inputs = [aligned_copy(x[:, :, None] if x.ndim == 3 else x) for x in given]
        self.call(f"{name}_output_shape", Shape(*inputs[0].shape), shape)
        output = np.empty(tuple(shape), self.dtype)
        first, *others = (byref(tensor_of(array)) for array in [*inputs, output])
        context, packed = self.context(name, inputs[0], 1), c_void_p(self.get(f"{name}_packed"))
        self.call(f"{name}_run", byref(context), first, packed, *others)
        return np.array(output[:, :, 0] if step["rank"] == 3 else output, np.float32)
