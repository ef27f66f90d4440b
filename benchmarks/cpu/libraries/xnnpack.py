"""XNNPACK, through its subgraph API, which is the same in both builds that are tried.

One is the library in ExecuTorch's wheel, loaded without the rest of ExecuTorch. The other is the
system's, if there is one: it is older, yet faster on some layers.
"""

import ctypes
import ctypes.util
import math
from collections.abc import Iterator
from contextlib import ExitStack
from ctypes import byref, c_float, c_size_t, c_uint32, c_void_p
from importlib.metadata import distribution

import numpy as np

from ...build import run_tool
from ...command import BenchError
from ...contest.timing import Call
from ...contest.workload import Array, aligned_copy, aligned_zeros
from ...layers.workload import LayerWork, flip_sign
from ..machine import native_loop
from . import Library

DATA_TYPES = {"float32": 1, "int8": 3, "uint8": 4, "int32": 5}
INPUT, OUTPUT, INTERNAL = 0, 1, 0xFFFFFFFF
EXTERNAL_FLAGS = {INPUT: 1, OUTPUT: 2, INTERNAL: 0}


class ExternalValue(ctypes.Structure):
    _fields_ = (("id", c_uint32), ("data", c_void_p))


def hold_to_avx2(api: ctypes.CDLL) -> None:
    """XNNPACK has no such switch, so clear the later features in cpuinfo's table of booleans."""
    api.cpuinfo_initialize()
    flags = (ctypes.c_uint8 * 60).in_dll(api, "cpuinfo_isa")
    after_avx = 23  # AVX-VNNI, in versions that know of it
    fma3_to_avx2 = bytes([1, 0, 0, 1, 1])
    fma3 = bytes(flags).find(fma3_to_avx2, after_avx)
    if fma3 not in (after_avx, after_avx + 1):
        raise BenchError("cannot hold this XNNPACK to AVX2: its cpuinfo has an unknown layout")
    for index in (*range(after_avx, fma3), *range(fma3 + len(fma3_to_avx2), len(flags))):
        flags[index] = 0


class Adapter(Library):
    def __init__(self, isa: str) -> None:
        wheel = distribution("executorch")
        path = wheel.locate_file("executorch/lib/libexecutorch_backend_xnnpack.so")
        if isa == "avx2":  # this build reads the table as it loads, from a library of its own
            hold_to_avx2(
                ctypes.CDLL(str(wheel.locate_file("executorch/lib/libexecutorch_threadpool.so")))
            )
        self.builds = {f"ExecuTorch {wheel.version}": ctypes.CDLL(str(path))}
        if system := ctypes.util.find_library("XNNPACK"):
            version = run_tool("dpkg-query", "-W", "--showformat=${Version}", "libxnnpack-dev")
            self.builds[f"Debian {version}"] = ctypes.CDLL(system)
        self.version = " and ".join(self.builds)
        for api in self.builds.values():
            if isa == "avx2":
                hold_to_avx2(api)
            api.xnn_initialize(None)
            api.pthreadpool_create.restype = c_void_p

    def layer_calls(self, work: LayerWork, threads: int, cleanup: ExitStack) -> Iterator[Call]:
        for build, api in self.builds.items():
            pool = c_void_p(api.pthreadpool_create(c_size_t(threads)) if threads > 1 else None)
            cleanup.callback(api.pthreadpool_destroy, pool)
            operands = [(work.input, work.weights)]
            if work.quantized:  # input and weights must have one signedness
                operands = [
                    (flip_sign(work.input), work.weights),
                    (work.input, flip_sign(work.weights)),
                ]
            for source, weights in operands:
                graph = Graph(api, work, cleanup)
                if call := graph.call(f"{build}, {source.dtype}", source, weights, pool):
                    yield call


class Graph:
    """A subgraph of one node."""

    def __init__(self, api: ctypes.CDLL, work: LayerWork, cleanup: ExitStack) -> None:
        self.api, self.work, self.cleanup = api, work, cleanup
        self.handle = c_void_p()
        api.xnn_create_subgraph(2, 0, byref(self.handle))
        cleanup.callback(api.xnn_delete_subgraph, self.handle)

    def value(self, array: Array, role: int = INTERNAL) -> c_uint32:
        """An undefined value keeps an invalid id, which the node then refuses."""
        self.cleanup.callback(lambda: array)  # outlives the subgraph
        identifier = c_uint32(INTERNAL)
        data = c_void_p(array.ctypes.data if role == INTERNAL else None)
        head = (self.handle, DATA_TYPES[array.dtype.name])
        tail = (c_size_t(array.ndim), (c_size_t * array.ndim)(*array.shape), data)
        place = (c_uint32(role), EXTERNAL_FLAGS[role], byref(identifier))
        if not self.work.quantized:
            self.api.xnn_define_tensor_value(*head, *tail, *place)
            return identifier
        if role == INTERNAL:
            zero, scale = 128 if array.dtype == np.uint8 else 0, self.work.layer.weights_scale
        else:
            zero, scale = -128 if array.dtype == np.int8 else 0, 1.0
        self.api.xnn_define_quantized_tensor_value(*head, zero, c_float(scale), *tail, *place)
        return identifier

    def define_node(self, source: Array, weights: Array, output: Array) -> int:
        layer = self.work.layer
        top, left, bottom, right = layer.pads
        define, pads = self.api.xnn_define_convolution_2d, [top, right, bottom, left]
        if layer.transposed:
            define, pads = self.api.xnn_define_deconvolution_2d, [*pads, *layer.output_padding]
        status: int = define(
            *(self.handle, *pads, *layer.kernel, *layer.strides, *layer.dilations, layer.groups),
            *(c_size_t(layer.weights[3]), c_size_t(layer.out_channels // layer.groups)),
            *(c_float(-math.inf), c_float(math.inf)),
            *(self.value(source, INPUT), self.value(weights), self.value(self.work.bias)),
            *(self.value(output, OUTPUT), 0),
        )
        return status

    def call(self, variant: str, source: Array, weights: Array, pool: c_void_p) -> Call | None:
        api, runtime = self.api, c_void_p()
        source, output = aligned_copy(source), aligned_zeros(self.work.layer.output, source.dtype)
        if self.define_node(source, aligned_copy(weights), output):
            return None
        if api.xnn_create_runtime_v2(self.handle, pool, 0, byref(runtime)):
            return None
        self.cleanup.callback(api.xnn_delete_runtime, runtime)
        values = (ExternalValue * 2)(
            ExternalValue(INPUT, source.ctypes.data), ExternalValue(OUTPUT, output.ctypes.data)
        )
        if api.xnn_setup_runtime(runtime, c_size_t(2), values):
            return None
        loop = native_loop(api.xnn_invoke_runtime, runtime)
        return Call(loop, lambda: [output.transpose(0, 3, 1, 2)], variant)
