"""CLBlast's Convgemm, on convc's queue and in its own layout, NCHW."""

import ctypes
from contextlib import ExitStack
from ctypes import byref, c_size_t, c_void_p

import numpy as np

from ..cpu.layers import BenchError
from .contender import Contender, Operands
from .kernels import Library

CROSS_CORRELATION = 151


def clblast_contender(library: Library, operands: Operands, cleanup: ExitStack) -> Contender | None:
    """None for what Convgemm lacks. Its F16 needs cl_khr_fp16, which NVIDIA's driver has not."""
    layer = operands.layer
    plain = not layer.transposed and layer.groups == 1 and layer.pads[:2] == layer.pads[2:]
    if not plain or operands.input.dtype != np.float32:
        return None
    convgemm = ctypes.CDLL("libclblast.so.1").CLBlastSconvgemm
    batch, height, width, channels = layer.input
    result = np.empty((batch, layer.out_channels, *layer.output[1:3]), np.float32)
    tensors = [
        library.upload(operands.input.transpose(0, 3, 1, 2), cleanup),
        library.upload(operands.weights.transpose(0, 3, 1, 2), cleanup),
        library.allocate(result, cleanup),
    ]
    window = (*layer.kernel, *layer.pads[:2], *layer.strides, *layer.dilations)
    sizes = (channels, height, width, *window, layer.out_channels, batch)
    arguments: list[object] = [CROSS_CORRELATION, *map(c_size_t, sizes)]
    for tensor in tensors:
        arguments += [c_void_p(tensor.buffer), c_size_t(0)]

    def enqueue() -> None:
        if status := convgemm(*arguments, byref(library.queue), None):
            raise BenchError(f"{layer.name}: CLBlast returned {status}")

    return Contender(
        enqueue, library.finish, lambda: library.download_ends(tensors[2], result, "nchw")
    )
