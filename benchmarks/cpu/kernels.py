"""convc's side: compiles a network as a user would, and calls it through convc_kernel."""

import ctypes
import json
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, addressof, c_int, c_int64, c_size_t, c_void_p
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .cache import NATIVE, cached_folder, link, load, run_tool
from .layers import BenchError, Layer
from .timing import Call, native_loop
from .workload import Array, Workload, aligned_copy, aligned_zeros, flip_sign, weights_scale

DTYPES = {"float32": 1, "float16": 2, "uint8": 3, "int8": 4, "int32": 5}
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


class Kernel(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtypes_and_flags", c_int * 5),
        ("input_and_weights_shapes", Shape * 2),
        ("embedded", c_void_p),
        ("packed_size", CFUNCTYPE(c_size_t)),
        ("pack", CFUNCTYPE(c_int, POINTER(Tensor), POINTER(Tensor), c_void_p, c_size_t)),
        ("check_packed", c_void_p),
        ("output_shape", c_void_p),
        ("workspace_size", CFUNCTYPE(c_size_t, POINTER(Shape), c_int)),
        ("run", CFUNCTYPE(c_int)),
    )


@dataclass(frozen=True)
class Build:
    """What the benchmark adds to each layer's spec."""

    dtype: str
    algorithm: str
    layout: str = "nhwc"
    run_time_sizes: bool = False

    def spec(self, layer: Layer) -> dict[str, Any]:
        entry = asdict(layer) | {"dtype": self.dtype, "algorithm": self.algorithm}
        if not layer.transposed:
            del entry["output_padding"]
        sizes: list[int | str] = [*layer.input]
        if self.layout == "nchw":
            sizes.insert(1, sizes.pop())
        entry |= {"layout": self.layout, "input": sizes}
        if self.run_time_sizes:
            channels = self.layout.index("c")
            open_sizes = [size if axis == channels else "?" for axis, size in enumerate(sizes)]
            entry |= {"input": open_sizes, "typical": sizes}
        if self.dtype in ("u8", "s8"):
            activations = {"scale": 1, "zero_point": 0 if self.dtype == "u8" else -128}
            weights = {"scale": weights_scale(layer), "zero_point": 0}
            entry["weights_dtype"] = "s8"
            entry["quantization"] = {
                "input": activations,
                "weights": weights,
                "output": activations,
            }
        return entry


def compile_network(
    tool: Path, flags: Sequence[str], build: Build, layers: Sequence[Layer]
) -> Path:
    spec = json.dumps({"name": "network", "kernels": [build.spec(layer) for layer in layers]})
    adapter = NATIVE / "parallel_for.c"

    def fill(folder: Path) -> None:
        (folder / "network.json").write_text(spec)
        run_tool([tool, "compile", folder / "network.json", *flags, "-o", folder])
        archive = ["-Wl,--whole-archive", str(folder / "libnetwork.a"), "-Wl,--no-whole-archive"]
        link(folder, adapter, "-fopenmp", "-I", folder, "-Wl,-Bsymbolic", *archive, "-lm")

    # A flag may name a file, such as a tuning file, as --flag FILE or --flag=FILE.
    named = [Path(flag.split("=", 1)[-1]) for flag in flags]
    files = [tool, adapter, *(path for path in named if path.is_file())]
    return cached_folder([json.dumps([spec, *flags]).encode(), *map(Path.read_bytes, files)], fill)


def tensor_of(array: Array) -> Tensor:
    strides = (stride // array.itemsize for stride in array.strides)
    return Tensor(array.ctypes.data, DTYPES[array.dtype.name], Shape(*array.shape), Shape(*strides))


class Network:
    def __init__(self, folder: Path, build: Build) -> None:
        self.build = build
        self.library = load(folder)
        self.library.openmp_parallel_for.restype = c_void_p
        self.library.convc_last_error.restype = ctypes.c_char_p
        manifest = json.loads((folder / "network.manifest.json").read_text())
        self.algorithms = {entry["name"]: entry["algorithm"] for entry in manifest["kernels"]}

    def check(self, status: int) -> None:
        if status:
            raise BenchError(self.library.convc_last_error().decode())

    def call(self, work: Workload, threads: int) -> Call:
        describe = getattr(self.library, f"{work.layer.name}_kernel")
        describe.restype = POINTER(Kernel)
        kernel = describe().contents
        packed = aligned_zeros((kernel.packed_size(),), np.uint8)
        weights, bias = tensor_of(work.weights), tensor_of(work.bias.reshape(1, 1, 1, -1))
        self.check(kernel.pack(weights, bias, packed.ctypes.data, packed.size))

        order = ["nhwc".index(axis) for axis in self.build.layout]
        source = flip_sign(work.input) if self.build.dtype == "s8" else work.input
        source = aligned_copy(source.transpose(order))
        result = aligned_zeros(tuple(work.layer.output[axis] for axis in order), source.dtype)
        workspace = aligned_zeros((kernel.workspace_size(Shape(*source.shape), threads),), np.uint8)
        parallel_for = self.library.openmp_parallel_for() if threads > 1 else None
        context = Context(workspace.ctypes.data, workspace.size, threads, parallel_for)
        tensors = (tensor_of(source), tensor_of(result))
        loop = native_loop(
            kernel.run,
            *(addressof(context), addressof(tensors[0]), packed.ctypes.data),
            *(None, addressof(tensors[1])),
            keep=(context, tensors, packed, workspace, source),
        )
        return Call(
            self.algorithms[work.layer.name],
            loop,
            lambda: result.transpose(np.argsort(order)),
            workspace.size,
        )
