"""Times a model as a stream, beside one whole call and ONNX Runtime on overlapping windows."""

import argparse
import ctypes
import statistics
import tempfile
import time
from ctypes import byref
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from ..build import Compiler
from ..c_api import Session, copy_of, link_session, view_of
from ..command import BenchError, exit_with, new_parser
from ..contest.timing import MODELS, Call, interleave, looped, median
from ..contest.workload import Array, distance
from ..cpu.libraries import answer, onnxruntime

BOUND = 1e-4


class Stream(Session):
    """`times` has the seconds of each push of the latest run, and its steps of output."""

    def __init__(self, path: Path, signal: Array, room: tuple[int, ...]) -> None:
        super().__init__(path, 1)
        answer(self, {"signal": signal})  # gives the session its workspace
        self.signal, self.result = signal, np.empty(room, np.float32)
        size = self.get(f"{self.name}_state_size")
        self.past = (ctypes.c_int64 * (size // 8 + 1))()
        self.call(f"{self.name}_reset", self.past, ctypes.c_size_t(size))
        self.times: list[tuple[float, int]] = []

    def step(self, function: str, piece: Array) -> Array:
        view, output = view_of(piece), view_of(self.result)
        memory = (byref(self.state.context), ctypes.c_void_p(self.state.prepared), self.past)
        start = time.perf_counter()
        self.call(f"{self.name}_{function}", *memory, byref(view), byref(output))
        self.times.append((time.perf_counter() - start, output.dims.sizes[output.dims.rank - 1]))
        return copy_of(output)

    def push_all(self, lengths: list[int]) -> Array:
        pieces, first, self.times = [], 0, []
        for length in cycle(lengths):
            if first >= self.signal.shape[-1]:
                break
            pieces.append(self.step("push", self.signal[..., first : first + length].copy()))
            first += length
        return np.concatenate([*pieces, self.step("finish", self.signal)], axis=-1)


def on_windows(peer: onnxruntime.Session, signal: Array, chunk: int, halo: int, gain: int) -> Array:
    pieces, name = [], peer.session.get_inputs()[0].name
    for first in range(0, signal.shape[-1], chunk):
        start = max(first - halo, 0)
        window = answer(peer, {name: signal[..., start : first + chunk + halo].copy()})[0]
        pieces.append(window[..., (first - start) * gain : (first - start + chunk) * gain])
    return np.concatenate(pieces, axis=-1)


def compare(options: argparse.Namespace, folder: Path) -> None:
    shape, chunk = tuple(options.shape), options.chunk
    signal = np.random.default_rng(0).standard_normal(shape, np.float32)
    leading = ",".join(map(str, shape[:-1]))
    builds = {"whole": [f"{leading},{shape[-1]}"], "stream": [f"{leading},{chunk}", "--stream"]}
    for name, flags in builds.items():
        compiler = Compiler(options.convc, ("--typical", *flags))
        link_session(compiler.compile_model(options.model, folder / name))
    whole, peer = Session(folder / "whole", 1), onnxruntime.Session(options.model, 1)
    expected = answer(whole, {"signal": signal})[0]
    stream = Stream(folder / "stream", signal, expected.shape)
    for lengths in ([1], [7], [64], np.random.default_rng(1).integers(0, 40, 50).tolist()):
        error = distance(stream.push_all(lengths), expected)
        print(f"chunks of {lengths[0] if len(lengths) == 1 else 'any length'}: error {error:.1e}")
        if not error <= BOUND:
            raise BenchError("the stream does not give the whole call's result")
    # The peer gets the least overlap that gives the same samples within the bound.
    gain = expected.shape[-1] // shape[-1]
    halo = next(
        n
        for n in range(shape[-1])
        if distance(on_windows(peer, signal, chunk, n, gain), expected) <= BOUND
    )
    pushes: list[float] = []

    def push() -> None:
        stream.push_all([chunk])
        pushes.extend(seconds for seconds, _ in stream.times[:-1])

    calls = {
        "whole": Call(looped(whole.run)),
        "stream": Call(looped(push)),
        "ONNX Runtime": Call(looped(lambda: on_windows(peer, signal, chunk, halo, gain))),
    }
    for name, rounds in interleave(calls, replace(MODELS, seconds=options.seconds)).items():
        print(f"{name}: {median(rounds) * 1e3:.1f} ms")
    print(f"ONNX Runtime's windows overlap by {halo} steps on each side.")
    usual, worst = statistics.median(pushes) * 1e3, max(pushes) * 1e3
    print(f"A push takes {usual:.2f} ms, and at most {worst:.2f} ms.")
    silent = next(i for i, (_, steps) in enumerate(stream.times) if steps > 0)
    first = sum(seconds for seconds, _ in stream.times[: silent + 1])
    print(f"The first output comes after {first * 1e3:.2f} ms.")


def main(arguments: list[str]) -> None:
    parser = new_parser(None, __doc__)
    parser.add_argument("model", type=Path, help="with one input and one output")
    parser.add_argument("--shape", type=int, nargs="+", default=[1, 192, 200])
    parser.add_argument("--chunk", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=10)
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(arguments), Path(folder))


if __name__ == "__main__":
    exit_with("streams", main)
