"""convc's side: compiles layers as a user would, and calls them through convc/opencl.h."""

import ctypes
import json
import time
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import byref, c_char, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from ..cpu.cache import run_tool
from ..cpu.kernels import Build, Shape, tensor_of
from ..cpu.layers import BenchError, Layer
from ..cpu.workload import Array
from .contender import ENDS, Contender, Operands


class DeviceTensor(ctypes.Structure):
    _fields_ = (
        ("buffer", c_void_p),
        ("offset", c_int64),
        ("dtype", c_int),
        ("shape", Shape),
        ("strides", Shape),
    )


class Device(ctypes.Structure):
    _fields_ = (
        ("id", c_void_p),
        ("is_gpu", c_int),
        ("name", c_char * 256),
        ("platform", c_char * 256),
        ("driver_version", c_char * 256),
    )


class Options(ctypes.Structure):
    _fields_ = (("queue", c_void_p), ("cache_folder", c_char_p), ("reserved", c_void_p * 6))


class Prepared(ctypes.Structure):
    _fields_ = (
        ("functions", c_void_p * 2),
        ("device_bytes", c_size_t),
        ("from_cache", c_int),
        ("plan_index", c_int),
    )


class Sizes(ctypes.Structure):
    _fields_ = (("sizes", Shape),)


def compile_layers(
    tool: Path, flags: Sequence[str], build: Build, layers: Sequence[Layer], folder: Path
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    spec = {"kernels": [build.spec(layer) for layer in layers]}
    (folder / "network.json").write_text(json.dumps(spec))
    command: list[str | Path] = [tool.resolve(), "compile", folder / "network.json"]
    run_tool([*command, "--target", "opencl", *flags, "-o", folder])
    link_shared(folder / "libnetwork.a", folder / "network.so")


def link_shared(archive: Path, library: Path) -> None:
    whole = ["-Wl,--whole-archive", str(archive), "-Wl,--no-whole-archive"]
    run_tool(["cc", "-shared", "-s", "-o", library, *whole, "-ldl", "-lm"])
    archive.unlink()


class Runtime:
    """The functions that every OpenCL library has. All libraries of a process share one queue."""

    queue = c_void_p()

    def __init__(self, library: Path) -> None:
        self.api = ctypes.CDLL(str(library))
        self.api.convc_last_error.restype = c_char_p
        if not self.queue:
            self.call("convc_opencl_create_queue", None, byref(self.queue))

    def check(self, status: int) -> None:
        if status:
            raise BenchError(self.api.convc_last_error().decode())

    def call(self, function: str, *arguments: object) -> None:
        self.check(getattr(self.api, function)(*arguments))

    def device(self) -> str:
        device = Device()
        self.call("convc_opencl_find_device", None, byref(device))
        return f"{device.name.decode()}, driver {device.driver_version.decode()}"

    def finish(self) -> None:
        self.call("convc_opencl_finish", self.queue)

    def allocate(self, like: Array, cleanup: ExitStack) -> DeviceTensor:
        host, tensor = tensor_of(like), DeviceTensor()
        sizes = Sizes(host.shape)
        self.call("convc_opencl_allocate", self.queue, host.dtype, sizes, byref(tensor))
        cleanup.callback(self.api.convc_opencl_free, byref(tensor))
        return tensor

    def upload(self, array: Array, cleanup: ExitStack) -> DeviceTensor:
        tensor, dense = self.allocate(array, cleanup), np.ascontiguousarray(array)
        self.call("convc_opencl_upload", self.queue, byref(tensor_of(dense)), byref(tensor))
        return tensor


class Library(Runtime):
    """What `compile_layers` left in a folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "network.so")
        self.folder = folder
        manifest = json.loads((folder / "network.manifest.json").read_text())
        self.plans = {entry["name"]: entry["plans"] for entry in manifest["kernels"]}

    def method(self, layer: Layer, kernel: c_void_p) -> str:
        plan = self.plans[layer.name][Prepared.from_address(kernel.value or 0).plan_index]
        return f"{plan['algorithm']} in {plan['settings']['arithmetic']}"

    def download_ends(self, tensor: DeviceTensor, like: Array, layout: str) -> Array:
        ends = np.empty((len(ENDS), 1, *like.shape[1:]), like.dtype)
        for end, into in zip(ENDS, ends, strict=True):
            item = DeviceTensor.from_buffer_copy(tensor)
            item.offset, item.shape[0] = end % len(like) * item.strides[0], 1
            self.call("convc_opencl_download", self.queue, byref(item), byref(tensor_of(into)))
        return ends[:, 0].transpose([layout.index(axis) for axis in "nhwc"])

    def prepare(self, layer: Layer, weights: Array, cleanup: ExitStack) -> tuple[c_void_p, float]:
        """The prepared kernel, and the seconds that its prepare function took."""
        packed_size = getattr(self.api, f"{layer.name}_packed_size")
        packed_size.restype = c_size_t
        packed = np.empty(packed_size(), np.uint8)
        address = c_void_p(packed.ctypes.data)
        bias = np.zeros((1, 1, 1, layer.out_channels), weights.dtype)
        constants = (byref(tensor_of(weights)), byref(tensor_of(bias)))
        self.call(f"{layer.name}_pack", *constants, address, c_size_t(packed.size))
        kernel, options = c_void_p(), Options(self.queue, bytes(self.folder / "programs"))
        start = time.perf_counter()
        self.call(f"{layer.name}_prepare", byref(options), address, byref(kernel))
        cleanup.callback(self.api.convc_opencl_release, kernel)
        return kernel, time.perf_counter() - start

    def contender(
        self, kernel: c_void_p, operands: Operands, layout: str, cleanup: ExitStack
    ) -> Contender:
        order = ["nhwc".index(axis) for axis in layout]
        result = np.empty(operands.layer.output, operands.input.dtype).transpose(order)
        source = self.upload(operands.input.transpose(order), cleanup)
        target = self.allocate(result, cleanup)
        arguments = (kernel, byref(source), None, byref(target))
        return Contender(
            lambda: self.call("convc_opencl_enqueue", *arguments),
            self.finish,
            lambda: self.download_ends(target, result, layout),
        )
