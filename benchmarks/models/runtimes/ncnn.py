"""ncnn in F32, on the files that its makers' converter, pnnx, writes."""

from importlib.metadata import distribution
from pathlib import Path

import ncnn
import numpy as np

from ...cpu.cache import cached_folder, run_tool
from ...cpu.layers import BenchError
from ...cpu.peers.ncnn import REDUCED_PRECISION
from ...cpu.workload import Array


def convert(model: Path, inputs: dict[str, Array]) -> Path:
    """Returns the folder to open a session on."""
    pnnx = distribution("pnnx")
    shapes = ",".join(str(list(array.shape)).replace(" ", "") for array in inputs.values())

    def fill(folder: Path) -> None:
        # pnnx writes several files beside the model.
        files = [f"ncnn{kind}={folder / f'net.{kind}'}" for kind in ("param", "bin")]
        tool = str(pnnx.locate_file("pnnx/pnnx"))
        run_tool([tool, model, f"inputshape={shapes}", "fp16=0", *files])

    return cached_folder([pnnx.version.encode(), model.read_bytes()], fill)


class Session:
    def __init__(self, path: Path, threads: int) -> None:
        self.net = ncnn.Net()
        self.net.opt.num_threads = threads
        for option in REDUCED_PRECISION:
            setattr(self.net.opt, f"use_{option}", False)
        if self.net.load_param(str(path / "net.param")) or self.net.load_model(
            str(path / "net.bin")
        ):
            raise BenchError("ncnn cannot load what pnnx wrote")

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
