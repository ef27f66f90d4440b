"""convc's side: the archives that `convc compile` writes, called through the C API."""

import copy
import functools
import time
from collections.abc import Iterator
from contextlib import ExitStack
from ctypes import byref
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...build import NATIVE, Compiler, cached_folder, digest, link
from ...c_api import Archive, Session, link_session, tensor_of
from ...contest.timing import Call
from ...contest.workload import aligned_copy, aligned_zeros
from ...layers.spec import Build, Layer
from ...layers.workload import LayerWork, flip_sign
from ...models.workload import ModelWork
from ..machine import native_loop
from . import Library

HALF_BOUND = 1e-2  # for a model in F16, or with 16-bit products
FAST = ("--precision", "fast")


@functools.cache
def compile_layers(compiler: Compiler, build: Build, layers: tuple[Layer, ...]) -> Archive:
    spec, adapter = build.spec(layers), NATIVE / "parallel_for.c"
    # A flag may name a file, such as a tuning file, as --flag FILE or --flag=FILE.
    named = [Path(flag.split("=", 1)[-1]) for flag in compiler.flags]
    files = [path.read_bytes() for path in (compiler.tool, adapter, *named) if path.is_file()]
    key = [repr((spec, compiler.target, compiler.flags)).encode(), *files]
    return Archive(
        cached_folder(
            key, lambda into: link(compiler.compile_spec(spec, into), adapter, "-fopenmp")
        )
    )


@dataclass(frozen=True)
class Convc(Library):
    """One way to run one build of the tool."""

    compiler: Compiler
    build: Build = field(default_factory=Build)
    thread_factor: int = 1
    enlargement: int = 1
    session = Session

    def variation(self, name: str) -> "Convc":
        run_time = replace(self, build=replace(self.build, run_time_sizes=True))
        return {
            "direct": replace(self, build=replace(self.build, algorithm="direct")),
            "f16": replace(self, build=replace(self.build, dtype="f16")),
            "fast": replace(self, compiler=self.compiler.with_flags(*FAST)),
            "reproducible": replace(self, compiler=self.compiler.with_flags("--reproducible")),
            "nchw": replace(self, build=replace(self.build, layout="nchw")),
            "run-time": run_time,
            "pixels": replace(run_time, enlargement=10),
            "threads": replace(self, thread_factor=2),
        }[name]

    def file(self, work: ModelWork, threads: int, *, measured: str = "") -> Path:
        """`measured` names this side in the figures on compiling, if it is to have those."""
        flags = work.size_flags("--typical" if self.build.run_time_sizes else "--shape")
        flags += ["--dtype", "f16"] if self.build.dtype == "f16" else []
        if threads > 1 and "--threads" not in self.compiler.flags:
            flags += ["--threads", str(threads)]
        folder = work.scratch / digest(repr((self.compiler, work.path, flags)).encode())
        if measured:
            heading, cache = f"Compiling: {measured}", str(work.scratch / f"cache of {measured}")
            for column in ("Seconds", "Again, from the cache"):
                start = time.perf_counter()
                self.compiler.compile_model(work.path, folder, *flags, XDG_CACHE_HOME=cache)
                work.note(heading, column, time.perf_counter() - start)
            (archive,) = folder.glob("lib*.a")
            for column, path in (("Model's file", work.path), ("Archive", archive)):
                work.note(heading, f"{column}, MB", path.stat().st_size / 1e6)
        elif folder.exists():
            return folder
        else:
            self.compiler.compile_model(work.path, folder, *flags)
        return link_session(folder)

    def model_calls(self, work: ModelWork, threads: int) -> Iterator[Call]:
        if work.has_run_time_sizes or not self.build.run_time_sizes:
            for call in super().model_calls(work, threads):
                if self.build.dtype == "f16" or FAST[1] in self.compiler.flags:
                    call.work = copy.copy(work)
                    call.work.bound = max(work.bound, HALF_BOUND)
                yield call

    def layer_calls(self, work: LayerWork, threads: int, cleanup: ExitStack) -> Iterator[Call]:
        archive, name = compile_layers(self.compiler, self.build, work.network), work.name
        if self.enlargement > 1:
            work = LayerWork(work.layer.enlarged(self.enlargement), self.build.dtype)
        elif self.build.dtype != work.dtype:
            work = LayerWork(work.layer, self.build.dtype)
        axes = self.build.axes
        source = flip_sign(work.input) if work.dtype == "s8" else work.input
        source = aligned_copy(source.transpose(axes))
        result = aligned_zeros(tuple(work.layer.output[axis] for axis in axes), source.dtype)
        context = archive.context(name, source, threads * self.thread_factor)
        if context.threads > 1:
            context.parallel_for = archive.get("openmp_parallel_for")
        packed = archive.pack(name, work.weights, work.bias)
        arguments = (byref(context), byref(tensor_of(source)), packed, byref(tensor_of(result)))
        loop = native_loop(archive.api[f"{name}_run"], *arguments)
        planes = result.transpose(np.argsort(axes)).transpose(0, 3, 1, 2)
        algorithm = archive.kernel(name)["algorithm"]
        yield Call(loop, lambda: [planes], algorithm, work, context.workspace_size)
