"""What every library in a contest is given to compute, and the measure of its answer."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..command import BenchError

Array = NDArray[Any]

ALIGNMENT = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """With slack at the end, because XNNPACK reads past its buffers."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 4 * ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: Array) -> Array:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy


def distance(actual: Array, expected: Array, floor: float = 0) -> float:
    """Relative L2. Elements whose root mean square is under `floor` count as that large."""
    if actual.shape != expected.shape:
        return math.inf
    exact = expected.astype(np.float64)
    scale = max(float(np.linalg.norm(exact)), floor * math.sqrt(exact.size))
    error = float(np.linalg.norm(actual - exact)) / (scale or 1)
    return error if math.isfinite(error) else math.inf


class Workload:
    """A layer or a model, with its data. It also gathers what is found out beside its times."""

    repeat = 1  # how often its network has it
    flops = 0  # where they are known
    quantized = False
    floor = 0.0

    def __init__(self, name: str, bound: float, peer_bound: float | None = None) -> None:
        self.name, self.bound, self.peer_bound = name, bound, peer_bound or bound
        self.shape: Sequence[int] = ()  # of a layer's input
        self.expected: list[Array] = []
        self.failures: dict[str, str] = {}  # by library
        self.figures: dict[str, dict[str, float]] = {}  # by a table's heading and column

    def error(self, outputs: Sequence[Array]) -> float:
        """Of the worst output, in the unit of the bounds."""
        if len(outputs) != len(self.expected):
            return math.inf
        return max(distance(*pair, self.floor) for pair in zip(outputs, self.expected, strict=True))

    def note(self, heading: str, column: str, figure: float) -> None:
        self.figures.setdefault(heading, {})[column] = figure

    @contextmanager
    def dropped_on_failure(self, library: str) -> Iterator[None]:
        """What one library cannot run still gives the others' figures."""
        try:
            yield
        except (BenchError, RuntimeError) as error:
            self.failures[library] = str(error).strip()

    @cached_property
    def scratch(self) -> Path:
        """A folder that lives as long as the workload."""
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder)
        return Path(folder)
