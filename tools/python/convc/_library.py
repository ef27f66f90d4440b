"""A compiled model's C API, through ctypes, which releases the GIL for each call."""

import _ctypes
import ctypes
import math
import mmap
import os
import tempfile
import weakref
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convc._tool import Error, InputError

# In the order of convc_dtype, which begins at 1.
DTYPES = [np.dtype(name) for name in "f4 f2 u1 i1 i4 i8 ? f8 u2 i2 u4 u8".split()]  # noqa: SIM905
ERROR_TYPE, ERROR_SHAPE, ERROR_BUFFER_TOO_SMALL, ERROR_INDEX, ERROR_LOOP = 2, 3, 6, 16, 17
MAX_RANK = 8
# Of all that this file expects of a shared library, which pickles and saved folders hold.
BRIDGE_VERSION = 1


class CDims(ctypes.Structure):
    _fields_ = (("rank", c_int), ("sizes", c_int64 * MAX_RANK))

    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[: self.rank])


class CArray(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("dtype", c_int), ("dims", CDims))


class CPort(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("dtype", c_int), ("dims", CDims), ("typical", CDims))


class CModel(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("input_count", c_int),
        ("output_count", c_int),
        ("inputs", POINTER(CPort)),
        ("outputs", POINTER(CPort)),
        ("prepared_size", CFUNCTYPE(c_size_t)),
        ("prepare", CFUNCTYPE(c_int, c_void_p, c_size_t)),
        ("prepare_from", CFUNCTYPE(c_int, c_void_p, c_size_t, c_void_p, c_size_t)),
        ("output_shapes", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("workspace_size", CFUNCTYPE(c_size_t, c_void_p, c_int)),
    )


class COpenclOptions(ctypes.Structure):
    _fields_ = (("queue", c_void_p), ("cache_folder", c_char_p), ("reserved", c_void_p * 6))


@dataclass(frozen=True)
class Port:
    """An input or an output. A size of None is known only at run time."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]


def ports_of(ports: Sequence[CPort]) -> tuple[Port, ...]:
    return tuple(
        Port(
            port.name.decode(errors="surrogateescape"),
            DTYPES[port.dtype - 1],
            tuple(None if size < 0 else size for size in port.dims.shape()),
        )
        for port in ports
    )


# By process and choice of device. Left to itself, each library would make a context and keep it.
QUEUES: dict[tuple[int, str | None], c_void_p] = {}


def release_device(code: ctypes.CDLL, prepared: NDArray[np.uint8], process: int) -> None:
    # A forked child cannot use its parent's driver.
    if os.getpid() == process:
        code.convc_bridge_release(c_void_p(prepared.ctypes.data))


class Binary(NamedTuple):
    """All that a process needs to run a model."""

    code: bytes  # the shared library
    weights: NDArray[np.uint8] | None  # unless they are in the code
    on_device: bool


class Library:
    """The loaded code and its prepared weights, which all threads share."""

    def __init__(self, binary: Binary) -> None:
        self.weights = weights = binary.weights
        self.on_device = on_device = binary.on_device
        # The file's name goes at once, and its bytes stay for as long as it is open.
        with tempfile.TemporaryDirectory(prefix="convc-") as folder:
            path = Path(folder, "model.so")
            path.write_bytes(binary.code)
            try:
                self.code = code = ctypes.CDLL(str(path))
            except OSError as error:
                raise Error(f"the model's code cannot be loaded here: {error}") from error
            self.file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.file).atexit = False
        # An OpenCL driver's threads may still call into the library.
        if not on_device:
            weakref.finalize(self, _ctypes.dlclose, code._handle).atexit = False
        code.convc_last_error.restype = c_char_p
        code.convc_bridge_model.restype = POINTER(CModel)
        code.convc_bridge_create_lane.restype = c_void_p
        code.convc_bridge_destroy_lane.argtypes = (c_void_p,)
        code.convc_bridge_run.argtypes = (
            c_void_p,
            c_void_p,
            c_size_t,
            c_void_p,
            c_void_p,
            c_void_p,
        )
        self.model = model = code.convc_bridge_model().contents
        self.inputs = ports_of(model.inputs[: model.input_count])
        self.outputs = ports_of(model.outputs[: model.output_count])
        self.prepared = np.empty(model.prepared_size(), np.uint8)
        self.prepared_address = self.prepared.ctypes.data
        memory = (self.prepared_address, self.prepared.size)
        if on_device:
            self.share_queue()
        if weights is None:
            self.check(model.prepare(*memory))
        else:
            self.check(model.prepare_from(weights.ctypes.data, weights.size, *memory))
        if on_device:
            weakref.finalize(self, release_device, code, self.prepared, os.getpid()).atexit = False

    def binary(self) -> Binary:
        with mmap.mmap(self.file, 0, access=mmap.ACCESS_READ) as code:
            return Binary(code[:], self.weights, self.on_device)

    def share_queue(self) -> None:
        key = (os.getpid(), os.environ.get("CONVC_OPENCL_DEVICE"))
        if key not in QUEUES:
            queue = c_void_p()
            self.check(self.code.convc_opencl_create_queue(None, ctypes.byref(queue)))
            QUEUES[key] = queue
        self.check(self.code.convc_opencl_set_defaults(ctypes.byref(COpenclOptions(QUEUES[key]))))

    def check(self, status: int) -> None:
        if status != 0:
            is_input = status in (ERROR_TYPE, ERROR_SHAPE, ERROR_INDEX, ERROR_LOOP)
            kind = InputError if is_input else Error
            raise kind(self.code.convc_last_error().decode(errors="replace"))


def end_lane(library: Library, handle: int) -> None:
    library.code.convc_bridge_destroy_lane(handle)


class Lane:
    """The threads and the workspace of one run at a time."""

    def __init__(self, library: Library, threads: int) -> None:
        self.library, self.threads, self.process = library, threads, os.getpid()
        self.handle = library.code.convc_bridge_create_lane(threads)
        if not self.handle:
            raise Error(f"cannot start {threads} threads")
        weakref.finalize(self, end_lane, library, self.handle).atexit = False
        self.inputs, self.outputs = (
            (CArray * len(ports))(*(CArray(None, DTYPES.index(port.dtype) + 1) for port in ports))
            for ports in (library.inputs, library.outputs)
        )
        self.workspace = np.empty(0, np.uint8)
        self.workspace_address = 0
        self.input_shapes: list[tuple[int, ...]] | None = None
        self.output_shapes: list[tuple[int, ...]] = []
        self.open_outputs = [i for i, port in enumerate(library.outputs) if None in port.shape]

    def reserve(self, size: int) -> None:
        if size > self.workspace.size:
            self.workspace = np.empty(size, np.uint8)
            self.workspace_address = self.workspace.ctypes.data

    def resize(self, shapes: list[tuple[int, ...]]) -> None:
        model = self.library.model
        self.input_shapes = None
        inputs = (CDims * len(shapes))(*(CDims(len(s), s[:MAX_RANK]) for s in shapes))
        outputs = (CDims * len(self.outputs))()
        self.library.check(model.output_shapes(inputs, outputs))
        for array, dims in zip([*self.inputs, *self.outputs], [*inputs, *outputs], strict=True):
            array.dims = dims
        self.reserve(model.workspace_size(inputs, self.threads))
        self.input_shapes, self.output_shapes = shapes, [dims.shape() for dims in outputs]

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """The inputs are dense and aligned, and have the model's types."""
        library = self.library
        shapes = [array.shape for array in inputs]
        if shapes != self.input_shapes:
            self.resize(shapes)
        for index, array in enumerate(inputs):
            # NumPy calls an empty array aligned, wherever it lies.
            self.inputs[index].data = array.ctypes.data if array.size else None
        while True:
            status, outputs = self.try_run()
            if status != ERROR_BUFFER_TOO_SMALL:
                library.check(status)
                return outputs
            library.code.convc_needed_workspace.restype = c_size_t
            self.reserve(library.code.convc_needed_workspace())

    def try_run(self) -> tuple[int, list[NDArray[Any]]]:
        library = self.library
        outputs = []
        for index, shape in enumerate(self.output_shapes):
            outputs.append(np.empty(shape, library.outputs[index].dtype))
            self.outputs[index].data = outputs[index].ctypes.data
        memory = (self.workspace_address, self.workspace.size, library.prepared_address)
        status: int = library.code.convc_bridge_run(self.handle, *memory, self.inputs, self.outputs)
        # Where the data decides an output's shape, the run gives the one that it has or needs.
        for index in self.open_outputs:
            shape, room = self.outputs[index].dims.shape(), self.output_shapes[index]
            if shape == room:
                continue
            if math.prod(shape) > math.prod(room):
                self.output_shapes[index] = shape
            else:
                outputs[index] = outputs[index].ravel()[: math.prod(shape)].reshape(shape).copy()
                self.outputs[index].dims = CDims(len(room), room)
        return status, outputs
