"""Times a model as a stream, beside one whole call and ONNX Runtime on overlapping windows."""

import argparse
import ctypes
import statistics
import tempfile
import time
from ctypes import byref
from itertools import cycle
from pathlib import Path

import numpy as np

from ..cpu.layers import BenchError
from ..cpu.workload import Array
from .build import Compiler, library_name, link_session
from .runtimes import convc, onnxruntime
from .timing import take_turns

BOUND = 1e-4


class Stream(convc.Session):
    """`times` has the seconds of each push of the latest run, and its steps of output."""

    def __init__(self, path: Path, signal: Array, room: tuple[int, ...]) -> None:
        super().__init__(path, 1)
        self.bind({"signal": signal})
        self.run()  # gives the session its workspace
        self.signal, self.result = signal, np.empty(room, np.float32)
        self.name = library_name(path)
        size = self.library[f"{self.name}_state_size"]()
        self.state = (ctypes.c_int64 * (size // 8 + 1))()
        self.check(self.library[f"{self.name}_reset"](self.state, ctypes.c_size_t(size)))
        self.times: list[tuple[float, int]] = []

    def call(self, function: str, piece: Array) -> Array:
        view, output = convc.view_of(piece), convc.view_of(self.result)
        prepared = ctypes.c_void_p(self.session.prepared)
        entry, start = self.library[f"{self.name}_{function}"], time.perf_counter()
        self.check(
            entry(byref(self.session.context), prepared, self.state, byref(view), byref(output))
        )
        self.times.append((time.perf_counter() - start, output.dims.sizes[output.dims.rank - 1]))
        return convc.copy_of(output)

    def push_all(self, lengths: list[int]) -> Array:
        pieces, first, self.times = [], 0, []
        for length in cycle(lengths):
            if first >= self.signal.shape[-1]:
                break
            pieces.append(self.call("push", self.signal[..., first : first + length].copy()))
            first += length
        return np.concatenate([*pieces, self.call("finish", self.signal)], axis=-1)


def on_windows(peer: onnxruntime.Session, signal: Array, chunk: int, halo: int, gain: int) -> Array:
    pieces = []
    for first in range(0, signal.shape[-1], chunk):
        start = max(first - halo, 0)
        peer.bind(
            {peer.session.get_inputs()[0].name: signal[..., start : first + chunk + halo].copy()}
        )
        peer.run()
        pieces.append(
            peer.outputs()[0][..., (first - start) * gain : (first - start + chunk) * gain]
        )
    return np.concatenate(pieces, axis=-1)


def error_of(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        return float("inf")
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def compare(options: argparse.Namespace, folder: Path) -> None:
    shape, chunk = tuple(options.shape), options.chunk
    signal = np.random.default_rng(0).standard_normal(shape, np.float32)
    leading = ",".join(map(str, shape[:-1]))
    builds = {"whole": [f"{leading},{shape[-1]}"], "stream": [f"{leading},{chunk}", "--stream"]}
    for name, flags in builds.items():
        Compiler(options.convc, ()).compile(options.model, ["--typical", *flags], folder / name)
        link_session(folder / name)
    whole, peer = convc.Session(folder / "whole", 1), onnxruntime.Session(options.model, 1)
    whole.bind({"signal": signal})
    whole.run()
    expected = whole.outputs()[0]
    stream = Stream(folder / "stream", signal, expected.shape)
    for lengths in ([1], [7], [64], np.random.default_rng(1).integers(0, 40, 50).tolist()):
        error = error_of(stream.push_all(lengths), expected)
        print(f"chunks of {lengths[0] if len(lengths) == 1 else 'any length'}: error {error:.1e}")
        if not error <= BOUND:
            raise BenchError("the stream does not give the whole call's result")
    # The peer gets the least overlap that gives the same samples within the bound.
    gain = expected.shape[-1] // shape[-1]
    halo = next(
        n
        for n in range(shape[-1])
        if error_of(on_windows(peer, signal, chunk, n, gain), expected) <= BOUND
    )
    pushes: list[float] = []

    def push() -> None:
        stream.push_all([chunk])
        pushes.extend(seconds for seconds, _ in stream.times[:-1])

    def run_peer() -> None:
        on_windows(peer, signal, chunk, halo, gain)

    samples = take_turns(
        {"whole": whole.run, "stream": push, "ONNX Runtime": run_peer}, options.seconds
    )
    for name, times in samples.items():
        print(f"{name}: {statistics.median(times) * 1e3:.1f} ms")
    print(f"ONNX Runtime's windows overlap by {halo} steps on each side.")
    usual, worst = statistics.median(pushes) * 1e3, max(pushes) * 1e3
    print(f"A push takes {usual:.2f} ms, and at most {worst:.2f} ms.")
    silent = next(i for i, (_, steps) in enumerate(stream.times) if steps > 0)
    first = sum(seconds for seconds, _ in stream.times[: silent + 1])
    print(f"The first output comes after {first * 1e3:.2f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="with one input and one output")
    parser.add_argument("--shape", type=int, nargs="+", default=[1, 192, 200])
    parser.add_argument("--chunk", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--convc", type=Path, default=Path("build/bin/convc"))
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
