"""Times prepared calls in turn, so that a change in the machine's speed reaches them all alike."""

import math
import os
import resource
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from .workload import Array, Workload

WARM_SECONDS = 0.01  # a longer call does not notice the state that it finds the caches in
WARM_CALLS = 4  # megabytes of weights take this many passes to settle in the last-level cache

Rounds = list[list[float]]  # the samples of each round


@dataclass
class Call:
    """One way in which a library runs a workload, with nothing left to convert or pack."""

    repeat: Callable[[int], None]
    outputs: Callable[[], Sequence[Array]] = list  # of the latest run; a layer's is in NCHW order
    variant: str = ""
    work: Workload | None = None  # where it is a variation of the one that the others run
    workspace: int | None = None
    runs: int = 1  # in one repetition
    clock: Callable[[], float] = time.perf_counter
    estimate: float = math.inf  # the least time so far

    def time(self, count: int) -> float:
        start = self.clock()
        self.repeat(count)
        seconds = (self.clock() - start) / (count * self.runs)
        self.estimate = min(self.estimate, seconds)
        return seconds


@dataclass(frozen=True)
class Pace:
    seconds: float  # for which rounds go on
    least_rounds: int
    most_rounds: float = math.inf
    batch_seconds: float = 0  # a sample repeats the call for this long
    turn_seconds: float = 0  # a turn takes samples for this long, after a quarter of it to warm up
    pins_caller: bool = False
    waits_for_idle: bool = True


# A millisecond hides the clock and one call from Python.
LAYERS = Pace(0.2, least_rounds=3, most_rounds=41, batch_seconds=0.001, pins_caller=True)
MODELS = Pace(8, least_rounds=5, turn_seconds=0.04)


def looped(run: Callable[[], object], finish: Callable[[], object] = list) -> Callable[[int], None]:
    def repeat(count: int) -> None:
        for _ in range(count):
            run()
        finish()

    return repeat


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
                    raise TimeoutError("threads do not sleep: a busy machine, or OMP_WAIT_POLICY?")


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


def warm_up(call: Call, pace: Pace) -> None:
    """Starts the call's threads, touches its memory, and gives it an estimate."""
    if pace.waits_for_idle:
        wait_for_idle_threads()
    for _ in range(WARM_CALLS):
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        call.time(1)
        # Memory pools settle over a few calls.
        is_settled = resource.getrusage(resource.RUSAGE_SELF).ru_minflt == faults
        if is_settled and call.estimate > WARM_SECONDS:
            break


def take_turn(call: Call, pace: Pace) -> list[float]:
    expected = call.estimate * call.runs
    count = max(1, math.ceil(pace.batch_seconds / expected))
    for_caches = min(WARM_CALLS, int(WARM_SECONDS / expected))
    call.repeat(max(count // 2, for_caches, math.ceil(pace.turn_seconds / 4 / expected)))
    deadline = time.perf_counter() + pace.turn_seconds
    samples = [call.time(count)]
    while time.perf_counter() < deadline:
        samples.append(call.time(count))
    return samples


def interleave(calls: Mapping[str, Call], pace: Pace) -> dict[str, Rounds]:
    for call in calls.values():
        if call.estimate == math.inf:
            warm_up(call, pace)
    rounds: dict[str, Rounds] = {name: [] for name in calls}
    deadline, done = time.perf_counter() + pace.seconds, 0
    while calls and done < (
        pace.most_rounds if time.perf_counter() < deadline else pace.least_rounds
    ):
        for name, call in calls.items():
            if pace.waits_for_idle:
                wait_for_idle_threads()
            with caller_on_its_own_core() if pace.pins_caller else nullcontext():
                rounds[name].append(take_turn(call, pace))
        done += 1
    return rounds


def median(rounds: Rounds) -> float:
    return statistics.median(chain(*rounds))
