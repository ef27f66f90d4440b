"""convc's C API for kernels and for sessions, through ctypes."""

import ctypes
import json
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .build import LIBRARY, NATIVE, link
from .command import BenchError
from .contest.workload import Array, aligned_zeros

DTYPES = ("", "float32", "float16", "uint8", "int8", "int32", "int64", "bool", "float64")
Shape = c_int64 * 4


class Tensor(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("dtype", c_int), ("shape", Shape), ("strides", Shape))


class Context(ctypes.Structure):
    _fields_ = (
        ("workspace", c_void_p),
        ("workspace_size", c_size_t),
        ("threads", c_int),
        ("parallel_for", c_void_p),
        ("pool", c_void_p),
    )


class Dims(ctypes.Structure):
    _fields_ = (("rank", c_int), ("sizes", c_int64 * 8))


class View(ctypes.Structure):  # a convc_array
    _fields_ = (("data", c_void_p), ("dtype", c_int), ("dims", Dims))


class ModelHead(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("input_count", c_int), ("output_count", c_int))


class SessionState(ctypes.Structure):
    _fields_ = (
        ("model", POINTER(ModelHead)),
        ("context", Context),
        ("outputs", POINTER(View)),
        ("prepared", c_void_p),
    )


def tensor_of(array: Array) -> Tensor:
    strides = tuple(stride // array.itemsize for stride in array.strides)
    tensor = Tensor(array.ctypes.data, DTYPES.index(array.dtype.name), array.shape, strides)
    tensor.owner = array
    return tensor


def view_of(array: Array) -> View:
    return View(array.ctypes.data, DTYPES.index(array.dtype.name), Dims(array.ndim, array.shape))


def copy_of(view: View) -> Array:
    array = np.empty(view.dims.sizes[: view.dims.rank], DTYPES[view.dtype])
    ctypes.memmove(array.ctypes.data, view.data, array.nbytes)
    return array


class Archive:
    """A folder that convc wrote, once it is linked."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.api = folder, ctypes.CDLL(str(folder / LIBRARY))
        self.api.convc_last_error.restype = c_char_p
        self.name = next(folder.glob("*.manifest.json")).name.removesuffix(".manifest.json")

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / f"{self.name}.manifest.json").read_text()))

    def kernel(self, name: str) -> dict[str, Any]:
        return dict(next(entry for entry in self.manifest["kernels"] if entry["name"] == name))

    def check(self, status: int) -> None:
        if status:
            raise BenchError(self.api.convc_last_error().decode())

    def call(self, function: str, *arguments: object) -> None:
        self.check(getattr(self.api, function)(*arguments))

    def get(self, function: str, *arguments: object) -> int:
        """Calls a function that returns a size or an address."""
        entry = self.api[function]
        entry.restype = c_size_t
        return int(entry(*arguments))

    def pack(self, kernel: str, weights: Array, bias: Array) -> c_void_p:
        """The address keeps the packed weights alive."""
        packed = aligned_zeros((self.get(f"{kernel}_packed_size"),), np.uint8)
        address = packed.ctypes.data_as(c_void_p)
        constants = (byref(tensor_of(weights)), byref(tensor_of(bias.reshape(1, 1, 1, -1))))
        self.call(f"{kernel}_pack", *constants, address, c_size_t(packed.size))
        return address

    def context(self, kernel: str, source: Array, threads: int) -> Context:
        size = self.get(f"{kernel}_workspace_size", Shape(*source.shape), threads)
        workspace = aligned_zeros((size,), np.uint8)
        context = Context(workspace.ctypes.data, size, threads)
        context.owner = workspace
        return context


def link_session(folder: Path) -> Path:
    return link(folder, NATIVE / "session.c")


class Session(Archive):
    """A whole model from `link_session`, on convc's own thread pool."""

    def __init__(self, path: Path, threads: int) -> None:
        super().__init__(path)
        self.state = SessionState()
        weakref.finalize(self, self.api.close_session, byref(self.state))
        model = c_void_p(self.get(f"{self.name}_model"))
        self.call("open_session", byref(self.state), model, threads)
        if threads > 1 and not self.state.context.pool:
            raise BenchError(f"cannot start {threads} threads")

    def bind(self, inputs: dict[str, Array]) -> None:
        if len(inputs) != (count := self.state.model.contents.input_count):
            raise BenchError(f"the archive takes {count} inputs, and the model {len(inputs)}")
        self.inputs = inputs  # owns what the views point to
        self.views = (View * count)(*map(view_of, inputs.values()))

    def run(self) -> None:
        self.check(self.api.convc_run_session(byref(self.state), self.views))

    def outputs(self) -> list[Array]:
        return list(map(copy_of, self.state.outputs[: self.state.model.contents.output_count]))
