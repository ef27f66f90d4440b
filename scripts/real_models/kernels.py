"""A model's kernels, built by convc with their weights embedded and called through the C API."""

import ctypes
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Shape = ctypes.c_int64 * 4
DTYPES = {"f32": (np.float32, 1), "f16": (np.float16, 2)}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("shape", Shape),
        ("strides", Shape),
    )


class Context(ctypes.Structure):
    _fields_ = (
        ("workspace", ctypes.c_void_p),
        ("workspace_size", ctypes.c_size_t),
        ("threads", ctypes.c_int),
        ("parallel_for", ctypes.c_void_p),
        ("pool", ctypes.c_void_p),
    )


class Kernels:
    def __init__(self, convc: Path, model: Path, dtype: str, folder: Path) -> None:
        for command in (["import"], ["compile", "--target=host"]):
            subprocess.run(
                [convc, *command, model, "--dtype", dtype, "-o", folder],
                check=True,
                stdout=subprocess.DEVNULL,
            )
        (archive,) = folder.glob("lib*.a")
        name = archive.stem.removeprefix("lib")
        shared = archive.with_suffix(".so")
        whole = ["-Wl,--whole-archive", str(archive), "-Wl,--no-whole-archive"]
        subprocess.run(["cc", "-shared", *whole, "-lm", "-o", str(shared)], check=True)

        self.steps = json.loads((folder / f"{name}.graph.json").read_text())["steps"]
        manifest = json.loads((folder / f"{name}.manifest.json").read_text())
        self.algorithms = {kernel["name"]: kernel["algorithm"] for kernel in manifest["kernels"]}
        self._library = ctypes.CDLL(str(shared))
        self._dtype, self._dtype_code = DTYPES[dtype]

    def run(self, step: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> NDArray[np.float32]:
        """Computes a kernel's step from the graph's tensors, in the model's own rank."""

        def call(suffix: str, result: Any, *arguments: Any) -> Any:  # noqa: ANN401
            function = self._library[f"{step['kernel']}_{suffix}"]
            function.restype = result
            return function(*arguments)

        def check(status: int) -> None:
            if status != 0:
                self._library.convc_last_error.restype = ctypes.c_char_p
                raise RuntimeError(self._library.convc_last_error().decode())

        inputs = [self._as_4d(tensors[step[key]]) for key in ("input", "residual") if key in step]
        input_shape, output_shape = Shape(*inputs[0].shape), Shape()
        check(call("output_shape", ctypes.c_int, input_shape, output_shape))
        output = np.empty(tuple(output_shape), self._dtype)
        workspace = np.empty(call("workspace_size", ctypes.c_size_t, input_shape, 1), np.uint8)
        context = ctypes.pointer(Context(workspace.ctypes.data, workspace.size))
        packed = ctypes.c_void_p(call("packed", ctypes.c_void_p))
        first, *others = (ctypes.pointer(self._view(array)) for array in [*inputs, output])
        check(call("run", ctypes.c_int, context, first, packed, *others))
        return np.array(output[:, :, 0] if step["rank"] == 3 else output, np.float32)

    def _as_4d(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(array[:, :, None] if array.ndim == 3 else array, self._dtype)

    def _view(self, array: NDArray[Any]) -> Tensor:
        strides = (int(np.prod(array.shape[axis + 1 :])) for axis in range(4))
        return Tensor(array.ctypes.data, self._dtype_code, Shape(*array.shape), Shape(*strides))
