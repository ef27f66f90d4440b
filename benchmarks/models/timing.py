"""Times whole runs, with the runtimes taking turns so that a noisy machine reaches all alike."""

import time
from collections.abc import Callable

from ..cpu.timing import wait_for_idle_threads

WARM_SECONDS = 0.01  # wakes a runtime's threads, and gives it back the caches
TURN_SECONDS = 0.04
LEAST_TURNS = 5


def run_for(seconds: float, run: Callable[[], None]) -> list[float]:
    """The time of each run. There is at least one."""
    times: list[float] = []
    before = time.perf_counter()
    deadline = before + seconds
    while before < deadline:
        run()
        after = time.perf_counter()
        times.append(after - before)
        before = after
    return times


def take_turns(runs: dict[str, Callable[[], None]], seconds: float) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {name: [] for name in runs}
    deadline = time.perf_counter() + seconds
    turns = 0
    while turns < LEAST_TURNS or time.perf_counter() < deadline:
        for name, run in runs.items():
            wait_for_idle_threads()
            run_for(WARM_SECONDS, run)
            samples[name] += run_for(TURN_SECONDS, run)
        turns += 1
    return samples
