"""The libraries that convc is timed against."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Protocol

from ..timing import Call
from ..workload import Workload

# What each can be compared on. ncnn's and ONNX Runtime's wheels cannot be held to AVX2.
EVERY_CASE = {(isa, dtype) for isa in ("avx2", "avx512") for dtype in ("f32", "u8", "s8")}
CASES = {
    "onednn": EVERY_CASE,
    "xnnpack": EVERY_CASE,
    "ncnn": {("avx512", "f32")},
    "onnxruntime": {("avx512", "f32")},
}


class Peer(Protocol):
    version: str

    def calls(self, work: Workload, threads: int, cleanup: ExitStack) -> Iterator[Call]:
        """Every promising way to run the layer; none if the library cannot."""


def open_peer(name: str, isa: str) -> Peer:
    peer: Peer = importlib.import_module(f"{__name__}.{name}").Library(isa)
    return peer
