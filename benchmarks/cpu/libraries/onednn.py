"""oneDNN, through its C API. The constants are those of dnnl_types.h in version 3."""

import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from ctypes import byref, c_int, c_int64, c_void_p

import numpy as np

from ...command import ROOT, BenchError
from ...contest.timing import Call
from ...contest.workload import Array, aligned_copy, aligned_zeros
from ...layers.workload import LayerWork
from ..machine import native_loop
from . import Library

LIBRARY = ROOT / ".deps/onednn/lib/libdnnl.so.3"

DATA_TYPES = {"float32": 3, "int8": 5, "uint8": 6}
TAGS = {"any": 1, "nchw": 5, "nhwc": 22, "nChw16c": 78, "nChw8c": 102}
CONVOLUTIONS = {"direct": 1, "winograd": 2, "auto": 3}
DECONVOLUTIONS = {"direct": 10, "winograd": 11}
CPU, IN_ORDER, INFERENCE = 1, 1, 96
SOURCE, DESTINATION, WEIGHTS, BIAS, SCALES = 1, 17, 33, 41, 4096
QUERY_NAME = 8
QUERY_FORMAT = {SOURCE: 129, WEIGHTS: 131, DESTINATION: 133}
ALLOCATE = c_void_p(-1)


class Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


class UnsupportedError(BenchError):
    pass


def dims(sizes: Sequence[int]) -> "ctypes.Array[c_int64]":
    return (c_int64 * 12)(*sizes)


class Adapter(Library):
    def __init__(self, isa: str) -> None:
        if isa == "avx2":
            os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        if not LIBRARY.exists():
            raise BenchError("oneDNN is not installed; scripts/bench needs micromamba for that")
        self.api = api = ctypes.CDLL(str(LIBRARY))
        api.dnnl_version.restype = ctypes.POINTER(c_int * 3)
        api.dnnl_primitive_desc_query_md.restype = c_void_p
        self.version = ".".join(map(str, api.dnnl_version().contents))
        self.blocked = "nChw8c" if isa == "avx2" else "nChw16c"
        self.engine, self.stream = c_void_p(), c_void_p()
        api.dnnl_engine_create(byref(self.engine), CPU, ctypes.c_size_t(0))
        api.dnnl_stream_create(byref(self.stream), self.engine, IN_ORDER)

    def layer_calls(self, work: LayerWork, threads: int, cleanup: ExitStack) -> Iterator[Call]:
        self.api.omp_set_num_threads(threads)
        builder = Builder(self, work, cleanup)
        algorithms = DECONVOLUTIONS if work.layer.transposed else CONVOLUTIONS
        choices = [(algorithm, "any", "any") for algorithm in algorithms.values()]
        # `any` does not always find the fastest layout.
        layouts = [("nhwc", "nhwc"), (self.blocked, self.blocked), ("nchw", self.blocked)]
        choices += [(algorithms["direct"], *pair) for pair in layouts]
        offered: dict[str, c_void_p] = {}
        for algorithm, source, destination in choices:
            try:
                descriptor = builder.describe(algorithm, source, destination)
            except UnsupportedError:
                continue
            name = builder.implementation(descriptor)
            is_fallback = bool(offered) and "ref" in name
            if not is_fallback and not any(builder.same(descriptor, d) for d in offered.values()):
                offered[f"{name}, {source}"] = descriptor
        for variant, descriptor in offered.items():
            yield builder.call(variant, descriptor)


class Builder:
    """Makes oneDNN's objects for one layer, and frees them with `cleanup`."""

    def __init__(self, library: Adapter, work: LayerWork, cleanup: ExitStack) -> None:
        self.api, self.engine, self.stream = library.api, library.engine, library.stream
        self.work, self.cleanup = work, cleanup
        self.input = work.input.transpose(0, 3, 1, 2)
        self.weights = work.weights.transpose(0, 3, 1, 2)
        if (groups := work.layer.groups) > 1:
            self.weights = self.weights.reshape(groups, -1, *self.weights.shape[1:])
        self.output = aligned_zeros(work.layer.output, work.input.dtype).transpose(0, 3, 1, 2)
        self.constants = {BIAS: work.bias}
        self.attributes = self.create("primitive_attr", "primitive_attr_create")
        if work.quantized:  # oneDNN adds the bias after scaling
            scale = np.array([work.layer.weights_scale], np.float32)
            self.constants = {BIAS: work.bias.astype(np.float32) * scale, SCALES | WEIGHTS: scale}
            self.api.dnnl_primitive_attr_set_scales_mask(self.attributes, WEIGHTS, 0)

    def create(self, kind: str, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        if status := getattr(self.api, f"dnnl_{function}")(byref(handle), *arguments):
            raise UnsupportedError(f"dnnl_{function} returned status {status}")
        self.cleanup.callback(getattr(self.api, f"dnnl_{kind}_destroy"), handle)
        return handle

    def format(self, array: Array, tag: str | None = None) -> c_void_p:
        """The named layout for an array's shape, or else the array's own."""
        shape = (array.ndim, dims(array.shape), DATA_TYPES[array.dtype.name])
        if tag:
            return self.create("memory_desc", "memory_desc_create_with_tag", *shape, TAGS[tag])
        strides = dims([stride // array.itemsize for stride in array.strides])
        return self.create("memory_desc", "memory_desc_create_with_strides", *shape, strides)

    def describe(self, algorithm: int, source: str, destination: str) -> c_void_p:
        layer = self.work.layer
        op = "deconvolution" if layer.transposed else "convolution"
        end_pads = [
            pad - more for pad, more in zip(layer.pads[2:], layer.output_padding, strict=True)
        ]
        return self.create(
            "primitive_desc",
            f"{op}_forward_primitive_desc_create",
            *(self.engine, INFERENCE, algorithm),
            *(self.format(self.input, source), self.format(self.weights, "any")),
            *(self.format(self.constants[BIAS]), self.format(self.output, destination)),
            *(dims(layer.strides), dims([dilation - 1 for dilation in layer.dilations])),
            *(dims(layer.pads[:2]), dims(end_pads), self.attributes),
        )

    def implementation(self, descriptor: c_void_p) -> str:
        name = ctypes.c_char_p()
        self.api.dnnl_primitive_desc_query(descriptor, QUERY_NAME, 0, byref(name))
        return (name.value or b"").decode()

    def chosen_format(self, descriptor: c_void_p, role: int) -> c_void_p:
        return c_void_p(self.api.dnnl_primitive_desc_query_md(descriptor, QUERY_FORMAT[role], 0))

    def same(self, a: c_void_p, b: c_void_p) -> bool:
        return self.implementation(a) == self.implementation(b) and all(
            self.api.dnnl_memory_desc_equal(self.chosen_format(a, r), self.chosen_format(b, r))
            for r in QUERY_FORMAT
        )

    def memory(self, layout: c_void_p, array: Array | None = None) -> c_void_p:
        data = ALLOCATE if array is None else c_void_p(array.ctypes.data)
        self.cleanup.callback(lambda: array)  # outlives the memory object
        return self.create("memory", "memory_create", layout, self.engine, data)

    def reorder(self, source: c_void_p, destination: c_void_p) -> None:
        ends: list[object] = []
        for memory in (source, destination):
            layout = c_void_p()
            self.api.dnnl_memory_get_memory_desc(memory, byref(layout))
            ends += [layout, self.engine]
        descriptor = self.create("primitive_desc", "reorder_primitive_desc_create", *ends, None)
        self.loop(descriptor, {SOURCE: source, DESTINATION: destination})(1)

    def loop(self, descriptor: c_void_p, memories: dict[int, c_void_p]) -> Callable[[int], None]:
        primitive = self.create("primitive", "primitive_create", descriptor)
        arguments = (Argument * len(memories))(*(Argument(*pair) for pair in memories.items()))
        execute = self.api.dnnl_primitive_execute
        return native_loop(execute, primitive, self.stream, len(memories), byref(arguments))

    def call(self, variant: str, descriptor: c_void_p) -> Call:
        memories = {
            role: self.memory(self.chosen_format(descriptor, role)) for role in QUERY_FORMAT
        }
        for role, array in ((SOURCE, self.input), (WEIGHTS, self.weights)):
            self.reorder(self.memory(self.format(array), array), memories[role])
        for role, array in self.constants.items():
            memories[role] = self.memory(self.format(array), aligned_copy(array))

        def outputs() -> list[Array]:
            self.reorder(memories[DESTINATION], self.memory(self.format(self.output), self.output))
            return [self.output]

        return Call(self.loop(descriptor, memories), outputs, variant)
