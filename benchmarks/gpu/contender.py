"""What every library is given and gives back, and how it is timed."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..cpu.layers import Layer
from ..cpu.workload import Array

ROUNDS = 5
# The batch items that are checked.
ENDS = [0, -1]


@dataclass(frozen=True)
class Operands:
    layer: Layer
    input: Array  # NHWC
    weights: Array  # OHWI


def random_operands(layer: Layer, dtype: str) -> Operands:
    random = np.random.default_rng(1)
    stored = np.float16 if dtype == "f16" else np.float32
    # A prime number of values, repeated, is much quicker to make than a large batch.
    image = np.resize((random.random(1_000_003, np.float32) - 0.5).astype(stored), layer.input)
    weights = (random.random(layer.weights, np.float32) - 0.5) / np.sqrt(np.prod(layer.weights[1:]))
    return Operands(layer, image, weights.astype(stored))


@dataclass(frozen=True)
class Contender:
    """One layer in one library, with its data on the device."""

    enqueue: Callable[[], object]
    finish: Callable[[], object]
    result: Callable[[], Array]  # NHWC, of the ENDS
    runs_per_enqueue: int = 1

    def seconds_per_run(self, enqueues: int) -> float:
        start = time.perf_counter()
        for _ in range(enqueues):
            self.enqueue()
        self.finish()
        return (time.perf_counter() - start) / (enqueues * self.runs_per_enqueue)


def race(contenders: Mapping[str, Contender], seconds: float) -> dict[str, float]:
    """The median of rounds in which the contenders take turns, each for `seconds` in all."""
    counts = {}
    for name, contender in contenders.items():
        contender.seconds_per_run(1)
        one_enqueue = contender.seconds_per_run(1) * contender.runs_per_enqueue
        counts[name] = 1 + int(seconds / ROUNDS / one_enqueue)
    rounds = [
        {name: contender.seconds_per_run(counts[name]) for name, contender in contenders.items()}
        for _ in range(ROUNDS)
    ]
    return {name: statistics.median(times[name] for times in rounds) for name in contenders}
