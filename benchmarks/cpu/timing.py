"""Times prepared calls in turn, so that a change in the machine's speed reaches them all alike."""

import ctypes
import functools
import math
import os
import resource
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .cache import NATIVE, cached_folder, link, load
from .layers import BenchError
from .workload import Array

BATCH_SECONDS = 0.001  # long enough to hide the clock and one call from Python
WARM_SECONDS = 0.01  # a longer call does not notice the state that it finds the caches in
WARM_CALLS = 4  # megabytes of weights take this many passes to settle in the last-level cache
MOST_ROUNDS = 41


@dataclass
class Call:
    """One way in which a library runs a layer, with nothing left to convert or pack."""

    variant: str
    repeat: Callable[[int], None]
    output: Callable[[], Array]  # converts the latest answer to NHWC
    workspace: int | None = None


@functools.cache
def native() -> ctypes.CDLL:
    source = NATIVE / "timing.c"
    return load(cached_folder([source.read_bytes()], lambda folder: link(folder, source)))


def native_loop(
    function: object, *arguments: int | None, keep: object = None
) -> Callable[[int], None]:
    """Calls a C function, which returns 0 on success, from a C loop.

    `keep` owns the memory that the arguments point to, and lives as long as the loop.
    """
    packed = (ctypes.c_void_p * 5)(*arguments)
    repeat_call = native().repeat_call

    def repeat(count: int, _owner: object = keep) -> None:
        if status := repeat_call(function, packed, ctypes.c_int64(count)):
            raise BenchError(f"a timed call returned status {status}")

    return repeat


def fma_peak(isa: str) -> float:
    """F32 operations a second on one core."""
    loop = getattr(native(), f"fma_loop_{isa}")
    loop.restype = ctypes.c_int64

    def rate() -> float:
        start = time.perf_counter()
        return float(loop(ctypes.c_int64(1_000_000))) / (time.perf_counter() - start)

    return max(rate() for _ in range(50))


def other_threads() -> list[Path]:
    own = str(threading.get_native_id())
    return [task for task in Path("/proc/self/task").iterdir() if task.name != own]


def wait_for_idle_threads() -> None:
    """Thread pools spin for a while after a call, which must not be at the next library's cost."""
    deadline = time.perf_counter() + 2
    for task in other_threads():
        with suppress(FileNotFoundError, ProcessLookupError):
            while (task / "stat").read_text().rpartition(")")[2].split()[0] == "R":
                if time.perf_counter() > deadline:
                    raise BenchError("idle threads keep spinning; unset OMP_WAIT_POLICY")


@contextmanager
def caller_on_its_own_core() -> Iterator[None]:
    """Otherwise a woken worker can land behind a caller that spins while waiting for it."""
    cores = sorted(os.sched_getaffinity(0))
    for task in other_threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(task.name), cores[1:] or cores)
    os.sched_setaffinity(0, cores[:1])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def seconds_per_call(call: Call, count: int) -> float:
    start = time.perf_counter()
    call.repeat(count)
    return (time.perf_counter() - start) / count


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def warm_up(call: Call) -> float:
    """Starts the call's threads and touches its memory. Returns an estimate of its time."""
    wait_for_idle_threads()
    best = math.inf
    for _ in range(WARM_CALLS):
        faults = page_faults()
        best = min(best, seconds_per_call(call, 1))
        if best > WARM_SECONDS and page_faults() == faults:  # memory pools settle over a few calls
            break
    return best


def interleave(
    calls: Sequence[Call], estimates: Sequence[float], seconds: float, least_rounds: int
) -> list[list[float]]:
    """Each call's time in each round. Rounds go on for about `seconds`."""
    samples: list[list[float]] = [[] for _ in calls]
    deadline = time.perf_counter() + seconds
    with caller_on_its_own_core():
        for finished in range(MOST_ROUNDS):
            if finished >= least_rounds and time.perf_counter() > deadline:
                break
            for call, estimate, times in zip(calls, estimates, samples, strict=True):
                wait_for_idle_threads()
                expected = min([estimate, *times])
                count = math.ceil(BATCH_SECONDS / expected)
                call.repeat(min(max(count // 2, WARM_CALLS), int(WARM_SECONDS / expected)))
                times.append(seconds_per_call(call, count))
    return samples
