"""ncnn in F32. A model comes from its makers' converter, pnnx, and a layer is a net of one node."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from importlib.metadata import distribution, version
from pathlib import Path

import ncnn
import numpy as np

from ...build import cached_folder, run_tool
from ...command import BenchError
from ...contest.timing import Call
from ...contest.workload import Array
from ...layers.spec import Layer
from ...layers.workload import LayerWork
from ...models.workload import ModelWork
from . import Library

REDUCED = ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage")
F32_WEIGHTS_TAG = bytes(4)


class Session:
    def __init__(self, path: Path, threads: int, switched_off: Sequence[str] = ()) -> None:
        self.net = net = ncnn.Net()
        net.opt.num_threads = threads
        for option in (*REDUCED, *(f"{off}_convolution" for off in switched_off)):
            setattr(net.opt, f"use_{option}", False)
        if net.load_param(str(path / "net.param")) or net.load_model(str(path / "net.bin")):
            raise BenchError("ncnn cannot load the net")

    def bind(self, inputs: dict[str, Array]) -> None:
        self.inputs = [ncnn.Mat(array, batch_index=0).clone() for array in inputs.values()]
        self.output_names = [f"out{index}" for index in range(len(self.net.output_names()))]

    def run(self) -> None:
        with self.net.create_extractor() as extractor:
            for index, blob in enumerate(self.inputs):
                extractor.input(f"in{index}", blob)
            self.results = [extractor.extract(name) for name in self.output_names]

    def outputs(self) -> list[Array]:
        if any(status for status, _ in self.results):
            raise BenchError("ncnn cannot run what pnnx wrote")
        return [np.array(blob.numpy(batch_index=0)) for _, blob in self.results]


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
    return found | ({"1D": ()} if layer.one_dimensional else {})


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


class Adapter(Library):
    version = version("ncnn")
    session = Session
    may_crash = True

    def file(self, work: ModelWork, threads: int) -> Path:
        pnnx = distribution("pnnx")
        shapes = ",".join(str(list(array.shape)).replace(" ", "") for array in work.inputs.values())

        def fill(folder: Path) -> None:
            # pnnx writes several more files beside the model.
            files = [f"ncnn{kind}={folder / f'net.{kind}'}" for kind in ("param", "bin")]
            tool = pnnx.locate_file("pnnx/pnnx")
            run_tool(tool, work.fixed, f"inputshape={shapes}", "fp16=0", *files)

        return cached_folder([pnnx.version.encode(), work.fixed.read_bytes()], fill)

    def layer_calls(self, work: LayerWork, threads: int, cleanup: ExitStack) -> Iterator[Call]:
        weights = work.weights.transpose(0, 3, 1, 2).tobytes()
        (work.scratch / "net.bin").write_bytes(F32_WEIGHTS_TAG + weights + work.bias.tobytes())
        widths = (16, 8, 4, 1) if self.isa == "avx512" else (8, 4, 1)
        lanes = next(width for width in widths if work.layer.input[3] % width == 0)
        for name, switched_off in variants(work.layer).items():
            (work.scratch / "net.param").write_text(net_text(work.layer, name == "1D"))
            try:
                net = Session(work.scratch, threads, switched_off).net
            except BenchError:
                continue
            yield prepare(name, net, work, lanes, cleanup)


def prepare(variant: str, net: ncnn.Net, work: LayerWork, lanes: int, cleanup: ExitStack) -> Call:
    """Calls the net's one layer directly, on input in its packed layout."""
    layer, options = net.layers()[1], net.opt
    # Pools, as a net would use, so that no call pays for fresh pages.
    pools = (ncnn.PoolAllocator(), ncnn.PoolAllocator())
    for pool in pools:
        pool.set_size_compare_ratio(0.0)
    options.blob_allocator, options.workspace_allocator = pools
    images = []
    for image in work.input:
        planes = np.ascontiguousarray(image[0].T if variant == "1D" else image.transpose(2, 0, 1))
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

    def outputs() -> list[Array]:
        return [np.stack([np.array(ncnn.convert_packing(mat, 1, options)) for _, mat in images])]

    return Call(repeat, outputs, variant)
