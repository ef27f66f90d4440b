"""Everything that is measured on one model."""

import math
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..cpu.layers import BenchError
from ..cpu.workload import Array
from . import footprint, quantize
from .build import Compiler, archive_in, link_session
from .results import HALF, RUN_TIME, Compilation, ModelResult, Timing
from .runtimes import Session, session_class
from .timing import take_turns
from .workload import Model, Workload, worst_error

HALF_BOUND = 1e-2


@dataclass(frozen=True)
class Rules:
    compiler: Compiler | None  # None leaves convc out
    peers: Sequence[str]
    threads: Sequence[int]
    seconds: float
    bound: float
    times_only: bool
    run_time_sizes: bool
    half: bool = False
    quantization: str | None = None  # one of quantize.KINDS


def first_run(runtime: str, path: Path, threads: int, inputs: dict[str, Array]) -> Session:
    session = session_class(runtime)(path, threads)
    session.bind(inputs)
    session.run()
    return session


def expected_outputs(work: Workload) -> list[Array]:
    try:
        return first_run("onnxruntime", work.fixed, 1, work.inputs).outputs()
    except Exception as error:  # its errors have no narrower base
        raise BenchError(f"ONNX Runtime cannot run {work.model.path}: {error}") from error


class Contest:
    def __init__(self, rules: Rules, model: Model, scratch: Path) -> None:
        self.rules, self.scratch = rules, scratch
        self.work = Workload(model, scratch)
        self.expected = expected_outputs(self.work)
        shapes = {name: list(array.shape) for name, array in self.work.inputs.items()}
        self.path = model.path
        if rules.quantization:
            self.path = self.work.fixed = quantize.quantize(self.work, rules.quantization)
        self.result = ModelResult(model.name, self.path.stat().st_size, shapes)
        if rules.quantization:
            error = quantize.own_error(self.path, self.work.inputs, self.expected)
            self.result.quantization_error = error
        # For each contender: its runtime, and the files to open at each thread count.
        self.entries: dict[str, tuple[str, dict[int, Path]]] = {}

    @contextmanager
    def dropped_on_failure(self, name: str) -> Iterator[None]:
        """A model that one contender cannot run still gives the others' figures."""
        try:
            yield
        except (BenchError, RuntimeError) as error:
            self.result.failures[name] = str(error).strip()
            self.entries.pop(name, None)

    def enter_convc(self, name: str, compiler: Compiler, sizes: list[str]) -> None:
        path, folders = self.path, {}
        is_measured = name == "convc" and not self.rules.times_only
        if is_measured:
            compiler = replace(compiler, cache=self.scratch / "cache")
        for threads in self.rules.threads:
            is_planned = threads > 1 and "--threads" not in compiler.flags
            flags = [*sizes, *(["--threads", str(threads)] if is_planned else [])]
            folder = folders[threads] = Path(tempfile.mkdtemp(dir=self.scratch))
            seconds = compiler.compile(path, flags, folder)
            if is_measured and not self.result.compilation:
                again = compiler.compile(path, flags, self.scratch / "again")
                size = archive_in(folder).stat().st_size
                self.result.compilation = Compilation(seconds, again, size)
            link_session(folder)
        self.entries[name] = ("convc", folders)

    def enter_peer(self, name: str) -> None:
        path = self.work.fixed
        if name == "ncnn":
            from .runtimes.ncnn import convert

            path = convert(path, self.work.inputs)
        self.entries[name] = (name, dict.fromkeys(self.rules.threads, path))

    def measure_footprints(self) -> None:
        inputs = self.scratch / "inputs.npz"
        np.savez(inputs, allow_pickle=False, **self.work.inputs)
        for name, (runtime, paths) in list(self.entries.items()):
            # ncnn crashes on some conversions, which had better happen in another process.
            if name == "ncnn" or not (self.rules.times_only or name in (RUN_TIME, HALF)):
                with self.dropped_on_failure(name):
                    path = paths[self.rules.threads[0]]
                    self.result.footprints[name] = footprint.measure(runtime, path, inputs)

    def bound(self, name: str) -> float:
        if (error := self.result.quantization_error) is not None:
            # A peer that saturates is still timed, and its error is shown.
            return quantize.ALLOWANCE * error if name.startswith("convc") else math.inf
        return max(HALF_BOUND if name == HALF else 0, self.rules.bound)

    def checked_error(self, name: str, session: Session) -> float:
        error = worst_error(session.outputs(), self.expected)
        if error > self.bound(name):
            raise BenchError(f"the answer is wrong, with a relative L2 error of {error:.1e}")
        return error

    def time(self, threads: int) -> None:
        sessions = {}
        for name, (runtime, paths) in list(self.entries.items()):
            with self.dropped_on_failure(name):
                session = first_run(runtime, paths[threads], threads, self.work.inputs)
                self.checked_error(name, session)
                sessions[name] = session
        runs = {name: session.run for name, session in sessions.items()}
        for name, times in take_turns(runs, self.rules.seconds if runs else 0).items():
            with self.dropped_on_failure(name):
                error = self.checked_error(name, sessions[name])  # a run may spoil the next one
                self.result.timings.append(
                    Timing(name, threads, statistics.median(times), min(times), len(times), error)
                )

    def run(self) -> ModelResult:
        if compiler := self.rules.compiler:
            with self.dropped_on_failure("convc"):
                self.enter_convc("convc", compiler, self.work.size_flags("--shape"))
            if self.rules.half:
                with self.dropped_on_failure(HALF):
                    flags = [*self.work.size_flags("--shape"), "--dtype", "f16"]
                    self.enter_convc(HALF, compiler, flags)
            if self.rules.run_time_sizes and self.work.has_run_time_sizes:
                with self.dropped_on_failure(RUN_TIME):
                    self.enter_convc(RUN_TIME, compiler, self.work.size_flags("--typical"))
        for name in self.rules.peers:
            with self.dropped_on_failure(name):
                self.enter_peer(name)
        self.measure_footprints()
        for threads in self.rules.threads:
            self.time(threads)
        return self.result
