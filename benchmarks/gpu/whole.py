"""Times whole models on an OpenCL GPU beside PyTorch, replayed from a CUDA graph."""

import argparse
import ctypes
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from ..cpu.cache import run_tool
from ..cpu.kernels import tensor_of
from ..cpu.layers import BenchError
from ..cpu.workload import Array
from .contender import Contender, race
from .kernels import DeviceTensor, Options, Runtime, link_shared

BOUNDS = {"f32": 1e-4, "tf32": 1e-2, "f16": 1e-2}
PEER_BOUND = 3e-2
FLAGS = {"f32": [], "tf32": ["--precision", "tf32"], "f16": ["--dtype", "f16"]}


class DeviceArray(ctypes.Structure):
    _fields_ = (
        ("buffer", c_void_p),
        ("offset", c_int64),
        ("dtype", c_int64),
        ("rank", c_int64),
        ("sizes", c_int64 * 8),
    )


class PreparedModel(ctypes.Structure):
    _fields_ = (
        ("model", c_void_p),
        ("enqueue_steps", ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_int, c_int)),
        ("release", ctypes.CFUNCTYPE(None, c_void_p)),
        ("device_bytes", c_size_t),
        ("from_cache", c_int),
        ("variant_index", c_int),
        ("launches", c_int),
    )


class BuiltModel(Runtime):
    """A library of a model whose inputs and outputs are F32, at its typical sizes."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "model.so")
        self.folder = folder
        self.manifest = json.loads(next(folder.glob("*.manifest.json")).read_text())
        self.steps = len(json.loads((folder / "plan.json").read_text())["steps"])

    def prepare(self, cleanup: ExitStack) -> float:
        """Returns the seconds that it took."""
        self.prepared = POINTER(PreparedModel)()
        options = Options(self.queue, bytes(self.folder / "programs"))
        start = time.perf_counter()
        function = f"{self.manifest['name']}_prepare_opencl"
        self.call(function, byref(options), None, c_size_t(0), byref(self.prepared))
        cleanup.callback(self.prepared.contents.release, self.prepared)
        return time.perf_counter() - start

    def contender(self, image: Array, cleanup: ExitStack, steps: range | None = None) -> Contender:
        def arrays(hosts: list[Array]) -> tuple[list[DeviceTensor], ctypes.Array[DeviceArray]]:
            flat = [self.upload(host.reshape(1, 1, 1, -1), cleanup) for host in hosts]
            described = (
                DeviceArray(tensor.buffer, 0, tensor.dtype, host.ndim, host.shape)
                for tensor, host in zip(flat, hosts, strict=True)
            )
            return flat, (DeviceArray * len(hosts))(*described)

        results = [np.zeros(port["typical"], np.float32) for port in self.manifest["outputs"]]
        (_, inputs), (flat_outputs, outputs) = arrays([image]), arrays(results)
        steps = steps or range(self.steps)
        arguments = (self.prepared, inputs, outputs, steps.start, steps.stop)

        def download() -> Array:
            for tensor, host in zip(flat_outputs, results, strict=True):
                into = tensor_of(host.reshape(1, 1, 1, -1))
                self.call("convc_opencl_download", self.queue, byref(tensor), byref(into))
            return np.concatenate([host.ravel() for host in results])

        enqueue = self.prepared.contents.enqueue_steps
        return Contender(lambda: self.check(enqueue(*arguments)), self.finish, download)


def compile_model(tool: Path, model: Path, batch: int, flags: list[str], folder: Path) -> None:
    import onnx

    graph = onnx.load(model).graph
    constants = {each.name for each in graph.initializer}
    port = next(each for each in graph.input if each.name not in constants)
    sizes = [batch, *(each.dim_value for each in port.type.tensor_type.shape.dim[1:])]
    if not all(sizes):
        raise BenchError(f"{model}: only its batch may be open")
    shape = ["--shape", f"{port.name}={','.join(map(str, sizes))}"]
    common: list[str | Path] = [model, "--whole", "--target", "opencl", *shape, *flags]
    run_tool([tool.resolve(), "compile", *common, "-o", folder])
    (folder / "plan.json").write_text(run_tool([tool.resolve(), "explain", *common, "--json"]))
    link_shared(next(folder.glob("*.a")), folder / "model.so")


def measure(model: Path, dtype: str, folder: Path, seconds: float) -> list[str]:
    from . import torch_model

    built = BuiltModel(folder)
    image = np.random.default_rng(1).random(built.manifest["inputs"][0]["typical"], np.float32)
    with ExitStack() as cleanup:
        first = built.prepare(cleanup)
    with ExitStack() as cleanup:
        cached = built.prepare(cleanup)
        contenders = {
            "convc": built.contender(image, cleanup),
            "PyTorch": torch_model.torch_contender(model, image, dtype),
        }
        times = race(contenders, seconds)
        exact = torch_model.exact_output(model, image).ravel()
        errors: dict[str, float] = {}
        for name, contender in contenders.items():
            distance = np.linalg.norm(contender.result().ravel() - exact)
            errors[name] = float(distance / np.linalg.norm(exact))
        # Some models lose more than the bound to F16 itself. PyTorch's error shows how much.
        bounds = {"convc": max(BOUNDS[dtype], errors["PyTorch"]), "PyTorch": PEER_BOUND}
        for name, error in errors.items():
            if not error <= bounds[name]:
                raise BenchError(f"{model}: {name} has a relative error of {error:.2g}")
        return [
            *(f"{each * 1e3:.3f}" for each in times.values()),
            f"{times['PyTorch'] / times['convc']:.2f}",
            str(built.prepared.contents.launches),
            " and ".join(f"{error:.1e}" for error in errors.values()),
            f"{first:.1f}",
            f"{cached:.3f}",
        ]


def cases(arguments: argparse.Namespace, work: Path) -> Iterator[tuple[Path, str, int, Path]]:
    for dtype in arguments.dtypes:
        for batch in arguments.batches:
            for model in map(Path, arguments.networks):
                yield model, dtype, batch, work / f"{model.stem}-whole-{dtype}-{batch}"


def run_models(arguments: argparse.Namespace, work: Path) -> None:
    for model, dtype, batch, folder in cases(arguments, work):
        if not (folder / "model.so").exists():
            compile_model(arguments.convc, model, batch, FLAGS[dtype] + arguments.flag, folder)
    if arguments.build_only:
        return
    print(
        "| | convc, ms | PyTorch, ms | Ratio | Launches | Errors | First prepare, s | Second, s |"
    )
    print("|---" * 8 + "|")
    for model, dtype, batch, folder in cases(arguments, work):
        cells = measure(model, dtype, folder, 10 * arguments.seconds)
        print(f"| {model.stem}, {dtype}, batch {batch} | {' | '.join(cells)} |", flush=True)
