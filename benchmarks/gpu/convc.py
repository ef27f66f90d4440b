"""convc's side: kernels and models, called through convc/opencl.h with their data on the device."""

import ctypes
import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from ctypes import CFUNCTYPE, POINTER, byref, c_char, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from ..c_api import Archive, Dims, Shape, tensor_of
from ..contest.timing import Call
from ..contest.workload import Array
from ..cpu.machine import native_loop
from ..layers.spec import Layer
from .workload import ENDS, DeviceLayer, DeviceModel

PLACE = (("buffer", c_void_p), ("offset", c_int64), ("dtype", c_int))
PREPARED = (("device_bytes", c_size_t), ("from_cache", c_int), ("plan_index", c_int))
COLD, WARM = "Seconds to prepare, cold", "Seconds to prepare, from the cache folder"


class DeviceTensor(ctypes.Structure):
    _fields_ = (*PLACE, ("shape", Shape), ("strides", Shape))


class DeviceArray(ctypes.Structure):
    _fields_ = (*PLACE, ("dims", Dims))


class Sizes(ctypes.Structure):
    _fields_ = (("sizes", Shape),)


class Device(ctypes.Structure):
    _fields_ = (("id", c_void_p), ("is_gpu", c_int), ("name_platform_driver", c_char * 256 * 3))


class Options(ctypes.Structure):
    _fields_ = (("queue", c_void_p), ("cache_folder", c_char_p), ("reserved", c_void_p * 6))


class PreparedKernel(ctypes.Structure):
    _fields_ = (("functions", c_void_p * 2), *PREPARED)


class PreparedModel(ctypes.Structure):
    _fields_ = (
        ("model", c_void_p),
        ("enqueue_steps", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_int, c_int)),
        ("release", CFUNCTYPE(None, c_void_p)),
        *PREPARED,
        ("launches", c_int),
    )


class DeviceArchive(Archive):
    """All archives of a process share one queue. `cleanup` frees what this puts on the device."""

    queue = c_void_p()

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        super().__init__(folder)
        self.cleanup = cleanup
        if not self.queue:
            self.call("convc_opencl_create_queue", None, byref(self.queue))

    def device(self) -> str:
        self.call("convc_opencl_find_device", None, byref(device := Device()))
        name, _, driver = (text.value.decode() for text in device.name_platform_driver)
        return f"{name}, driver {driver}"

    def finish(self) -> None:
        self.call("convc_opencl_finish", self.queue)

    def looped(self, enqueue: object, *arguments: object) -> Callable[[int], None]:
        """From C, so that Python's overhead is no more timed than it is in a peer's graph."""
        loop = native_loop(enqueue, *arguments)

        def repeat(count: int) -> None:
            loop(count)
            self.finish()

        return repeat

    def allocate(self, like: Array) -> DeviceTensor:
        host, tensor = tensor_of(like), DeviceTensor()
        self.call("convc_opencl_allocate", self.queue, host.dtype, Sizes(host.shape), byref(tensor))
        self.cleanup.callback(self.api.convc_opencl_free, byref(tensor))
        return tensor

    def upload(self, array: Array) -> DeviceTensor:
        tensor, dense = self.allocate(array), np.ascontiguousarray(array)
        self.call("convc_opencl_upload", self.queue, byref(tensor_of(dense)), byref(tensor))
        return tensor

    def download(self, tensor: DeviceTensor, dtype: np.dtype, index: int = 0) -> Array:
        """One batch item."""
        item = DeviceTensor.from_buffer_copy(tensor)
        item.offset, item.shape[0] = index % tensor.shape[0] * item.strides[0], 1
        host = np.empty(tuple(item.shape), dtype)
        self.call("convc_opencl_download", self.queue, byref(item), byref(tensor_of(host)))
        return host

    def prepare(self, function: str, *arguments: object) -> float:
        """Returns the seconds that it took."""
        options, start = Options(self.queue, bytes(self.folder / "programs")), time.perf_counter()
        self.call(function, byref(options), *arguments)
        return time.perf_counter() - start

    def prepare_kernel(self, name: str, weights: Array) -> tuple[c_void_p, float]:
        packed, kernel = self.pack(name, weights, np.zeros(len(weights), weights.dtype)), c_void_p()
        seconds = self.prepare(f"{name}_prepare", packed, byref(kernel))
        self.cleanup.callback(self.api.convc_opencl_release, kernel)
        return kernel, seconds

    def layer_calls(self, side: str, work: DeviceLayer, axes: list[int]) -> Iterator[Call]:
        kernel, seconds = self.prepare_kernel(work.name, work.weights)
        work.note(WARM, side, seconds)
        index = PreparedKernel.from_address(kernel.value or 0).plan_index
        plan = self.kernel(work.name)["plans"][index]
        source = self.upload(work.input.transpose(axes))
        result = self.allocate(np.empty(work.layer.output, work.input.dtype).transpose(axes))
        arguments = (kernel, ctypes.pointer(source), None, ctypes.pointer(result))

        def outputs() -> list[Array]:
            ends = np.concatenate([self.download(result, work.input.dtype, end) for end in ENDS])
            return [ends.transpose(np.argsort(axes)).transpose(0, 3, 1, 2)]

        repeat = self.looped(self.api.convc_opencl_enqueue, *arguments)
        yield Call(repeat, outputs, f"{plan['algorithm']} in {plan['settings']['arithmetic']}")

    def model_calls(self, side: str, work: DeviceModel) -> Iterator[Call]:
        pointer = POINTER(PreparedModel)()
        preparing = (f"{self.name}_prepare_opencl", None, c_size_t(0), byref(pointer))
        work.note(COLD, side, self.prepare(*preparing))
        pointer.contents.release(pointer)
        work.note(WARM, side, self.prepare(*preparing))
        self.cleanup.callback(pointer.contents.release, pointer)
        results = (np.zeros(port["typical"], np.float32) for port in self.manifest["outputs"])
        hosts = [work.input, *results]
        tensors = [self.upload(host.reshape(1, 1, 1, -1)) for host in hosts]
        first, *others = (
            DeviceArray(tensor.buffer, 0, tensor.dtype, Dims(host.ndim, host.shape))
            for tensor, host in zip(tensors, hosts, strict=True)
        )
        steps = len(json.loads((self.folder / "plan.json").read_text())["steps"])
        arguments = (ctypes.pointer(first), (DeviceArray * len(others))(*others), 0, steps)

        def outputs() -> list[Array]:
            work.note("Launches", side, pointer.contents.launches)  # known only after a run
            return [self.download(tensor, work.input.dtype).ravel() for tensor in tensors[1:]]

        yield Call(self.looped(pointer.contents.enqueue_steps, pointer, *arguments), outputs)


def prepare_cold(folder: Path, layer: Layer, dtype: str) -> float:
    with ExitStack() as cleanup:
        weights = np.zeros(layer.weights, np.float16 if dtype == "f16" else np.float32)
        return DeviceArchive(folder, cleanup).prepare_kernel(layer.name, weights)[1]
