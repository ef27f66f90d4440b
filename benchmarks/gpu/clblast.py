"""CLBlast's Convgemm, on convc's queue and in its own layout, NCHW."""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_void_p

import numpy as np

from ..command import BenchError
from ..contest.timing import Call, looped
from .convc import DeviceArchive
from .workload import ENDS, DeviceLayer

CROSS_CORRELATION = 151


def layer_calls(library: DeviceArchive, work: DeviceLayer) -> Iterator[Call]:
    """None for what Convgemm lacks. Its F16 needs cl_khr_fp16, which NVIDIA's driver has not."""
    layer, dtype = work.layer, work.input.dtype
    plain = not layer.transposed and layer.groups == 1 and layer.pads[:2] == layer.pads[2:]
    if not plain or dtype != np.float32:
        return
    convgemm = ctypes.CDLL("libclblast.so.1").CLBlastSconvgemm
    batch, height, width, channels = layer.input
    operands = [library.upload(each.transpose(0, 3, 1, 2)) for each in (work.input, work.weights)]
    result = library.allocate(np.empty(layer.output, dtype).transpose(0, 3, 1, 2))
    window = (*layer.kernel, *layer.pads[:2], *layer.strides, *layer.dilations)
    sizes = (channels, height, width, *window, layer.out_channels, batch)
    arguments: list[object] = [CROSS_CORRELATION, *map(c_size_t, sizes)]
    for tensor in (*operands, result):
        arguments += [c_void_p(tensor.buffer), c_size_t(0)]

    def enqueue() -> None:
        if status := convgemm(*arguments, byref(library.queue), None):
            raise BenchError(f"{layer.name}: CLBlast returned {status}")

    yield Call(
        looped(enqueue, library.finish),
        lambda: [np.concatenate([library.download(result, dtype, end) for end in ENDS])],
    )
