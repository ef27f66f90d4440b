"""ncnn in F32: one layer of a loaded net, called directly on input in its packed layout."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import ncnn
import numpy as np

from ..layers import Layer
from ..timing import Call
from ..workload import Array, Workload

REDUCED_PRECISION = (
    "fp16_packed",
    "fp16_storage",
    "fp16_arithmetic",
    "bf16_packed",
    "bf16_storage",
)
F32_WEIGHTS_TAG = bytes(4)


def variants(layer: Layer) -> dict[str, tuple[str, ...]]:
    """The algorithms to switch off. ncnn's own choice is not always its fastest."""
    found: dict[str, tuple[str, ...]] = {"default": ()}
    if layer.weights[3] > 1 or layer.groups == 1:
        found["no sgemm"] = ("winograd", "sgemm")
    dense_3x3 = (layer.kernel, layer.strides, layer.dilations) == ((3, 3), (1, 1), (1, 1))
    if dense_3x3 and not layer.transposed and layer.weights[3] > 1:
        tiles = ("winograd23", "winograd43", "winograd63")
        found["sgemm"] = ("winograd",)
        found |= {tile: tuple(other for other in tiles if other != tile) for tile in tiles}
    return found


def net_text(layer: Layer, as_1d: bool) -> str:
    kind = "Deconvolution" if layer.transposed else "Convolution"
    kind += ("DepthWise" if layer.groups > 1 else "") + ("1D" if as_1d else "")
    top, left, bottom, right = layer.pads
    values = {0: layer.out_channels, 5: 1, 6: int(np.prod(layer.weights)), 7: layer.groups}
    values |= {4: left, 15: right, 14: top, 16: bottom}
    for key, (height, width) in {1: layer.kernel, 2: layer.dilations, 3: layer.strides}.items():
        values |= {key: width, key + 10: height}
    if layer.transposed:
        values |= {18: layer.output_padding[1], 19: layer.output_padding[0]}
    parameters = " ".join(f"{key}={value}" for key, value in values.items())
    return f"7767517\n2 2\nInput x 0 1 x\n{kind} y 1 1 x y {parameters}\n"


class Library:
    def __init__(self, isa: str) -> None:
        self.version = version("ncnn")

    def calls(self, work: Workload, threads: int, cleanup: ExitStack) -> Iterator[Call]:
        model = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "model.bin"
        weights = work.weights.transpose(0, 3, 1, 2).tobytes()
        model.write_bytes(F32_WEIGHTS_TAG + weights + work.bias.tobytes())
        choices = [(name, off, False) for name, off in variants(work.layer).items()]
        if work.layer.one_dimensional:
            choices.append(("1D", (), True))
        for name, switched_off, as_1d in choices:
            net = ncnn.Net()
            net.opt.num_threads = threads
            for option in (*REDUCED_PRECISION, *(f"{off}_convolution" for off in switched_off)):
                setattr(net.opt, f"use_{option}", False)
            if net.load_param_mem(net_text(work.layer, as_1d)) or net.load_model(str(model)):
                continue
            yield prepare(name, net, work, as_1d, cleanup)


def prepare(variant: str, net: ncnn.Net, work: Workload, as_1d: bool, cleanup: ExitStack) -> Call:
    layer, options = net.layers()[1], net.opt
    # Pools, as a net would use, so that no call pays for fresh pages.
    pools = (ncnn.PoolAllocator(), ncnn.PoolAllocator())
    for pool in pools:
        pool.set_size_compare_ratio(0.0)
    options.blob_allocator, options.workspace_allocator = pools
    lanes = next(n for n in (16, 8, 4, 1) if work.layer.input[3] % n == 0)
    images = []
    for image in work.input:
        planes = np.ascontiguousarray(image[0].T if as_1d else image.transpose(2, 0, 1))
        plain = ncnn.Mat(planes).clone()
        packed = ncnn.convert_packing(plain, lanes if layer.support_packing else 1, options)
        images.append((packed, ncnn.Mat()))

    def release() -> None:  # blobs go back to the pools before the pools go
        for pair in images:
            for blob in pair:
                blob.release()
        net.clear()
        for pool in pools:
            pool.clear()

    cleanup.callback(release)
    forward = layer.forward

    def repeat(count: int) -> None:
        for _ in range(count):
            for source, result in images:
                forward(bottom_blob=source, top_blob=result, opt=options)

    def output() -> Array:
        planes = np.stack([np.array(ncnn.convert_packing(mat, 1, options)) for _, mat in images])
        return (planes[:, :, None, :] if as_1d else planes).transpose(0, 2, 3, 1)

    return Call(variant, repeat, output)
