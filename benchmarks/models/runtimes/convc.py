"""A model that build.py linked, called through convc/session.h."""

import ctypes
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path

import numpy as np

from ...cpu.cache import load
from ...cpu.kernels import Context
from ...cpu.layers import BenchError
from ...cpu.workload import Array
from ..build import library_name

DTYPES = ("", "float32", "float16", "uint8", "int8", "int32", "int64", "bool")  # by convc_dtype
Sizes = c_int64 * 8


class CDims(ctypes.Structure):
    _fields_ = (("rank", c_int), ("sizes", Sizes))


class CArray(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("dtype", c_int), ("dims", CDims))


class CModel(ctypes.Structure):  # its first fields
    _fields_ = (("name", c_char_p), ("input_count", c_int), ("output_count", c_int))


class CSession(ctypes.Structure):
    _fields_ = (
        ("model", POINTER(CModel)),
        ("context", Context),
        ("outputs", POINTER(CArray)),
        ("prepared", c_void_p),
    )


def view_of(array: Array) -> CArray:
    dims = CDims(array.ndim, Sizes(*array.shape))
    return CArray(array.ctypes.data, DTYPES.index(array.dtype.name), dims)


def copy_of(view: CArray) -> Array:
    array = np.empty(view.dims.sizes[: view.dims.rank], DTYPES[view.dtype])
    ctypes.memmove(array.ctypes.data, view.data, array.nbytes)
    return array


class Session:
    def __init__(self, path: Path, threads: int) -> None:
        self.library = load(path)
        self.library.convc_last_error.restype = c_char_p
        describe = self.library[f"{library_name(path)}_model"]
        describe.restype = POINTER(CModel)
        self.session = CSession()
        weakref.finalize(self, self.library.close_session, byref(self.session))
        self.check(self.library.open_session(byref(self.session), describe(), threads))
        if threads > 1 and not self.session.context.pool:
            raise BenchError(f"cannot start {threads} threads")

    def check(self, status: int) -> None:
        if status:
            raise BenchError(self.library.convc_last_error().decode())

    def bind(self, inputs: dict[str, Array]) -> None:
        if len(inputs) != (count := self.session.model.contents.input_count):
            raise BenchError(f"the archive takes {count} inputs, and the model {len(inputs)}")
        self.inputs = inputs  # owns what the views point to
        self.views = (CArray * count)(*map(view_of, inputs.values()))

    def run(self) -> None:
        self.check(self.library.convc_run_session(byref(self.session), self.views))

    def outputs(self) -> list[Array]:
        count = self.session.model.contents.output_count
        return [copy_of(view) for view in self.session.outputs[:count]]
