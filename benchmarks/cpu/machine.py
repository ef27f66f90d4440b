"""The processor that is timed, and the loops that are too tight for Python."""

import ctypes
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..build import LIBRARY, NATIVE, cached_folder, link
from ..command import BenchError
from ..contest.timing import Call

CPU_FLAGS = {"avx512": "avx512vl", "avx2": "avx2"}


def describe_cpu() -> tuple[str, list[str]]:
    """Its name, and its instruction sets from the best down."""
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    usable = [isa for isa, flag in CPU_FLAGS.items() if flag in info.get("flags", "").split()]
    if not usable:
        raise BenchError("this CPU lacks avx2")
    return info["model name"], usable


@functools.cache
def native() -> ctypes.CDLL:
    source = NATIVE / "timing.c"
    folder = cached_folder([source.read_bytes()], lambda folder: link(folder, source))
    return ctypes.CDLL(str(folder / LIBRARY))


def native_loop(function: object, *arguments: Any) -> Callable[[int], None]:  # noqa: ANN401
    """Calls a C function, which returns 0 on success, from a C loop. It keeps the arguments."""
    packed = (ctypes.c_void_p * 5)(*(ctypes.cast(each, ctypes.c_void_p) for each in arguments))
    repeat_call = native().repeat_call

    def repeat(count: int, _owners: object = arguments) -> None:
        if status := repeat_call(function, packed, ctypes.c_int64(count)):
            raise BenchError(f"a timed call returned status {status}")

    return repeat


def fma_peak(isa: str) -> float:
    """F32 operations a second on one core."""
    loop = getattr(native(), f"fma_loop_{isa}")
    loop.argtypes, loop.restype = [ctypes.c_int64], ctypes.c_int64
    return float(loop(1)) / min(Call(loop).time(1_000_000) for _ in range(50))
