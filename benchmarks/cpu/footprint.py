"""A library's start-up time and peak memory on a model, measured in a process of its own."""

import importlib
import re
import sys
import time
from pathlib import Path

import numpy as np

from ..build import run_tool
from ..models.workload import ModelWork
from .libraries import Library


def measure(name: str, library: Library, work: ModelWork, threads: int) -> None:
    np.savez(inputs := work.scratch / "inputs.npz", allow_pickle=False, **work.inputs)
    arguments = (library.session.__module__, library.file(work, threads), inputs)
    printed = run_tool(sys.executable, "-m", __name__, *arguments)
    seconds, peak = map(float, printed.split()[-2:])
    work.note("Milliseconds to prepare or start", name, seconds * 1e3)
    work.note("Peak resident MB, beyond Python, NumPy and the inputs", name, peak / 1e6)


def memory(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def main(module: str, path: str, inputs_file: str) -> None:
    inputs = dict(np.load(inputs_file))
    baseline = memory("VmRSS")
    open_session = importlib.import_module(module).Session
    start = time.perf_counter()
    session = open_session(Path(path), 1)
    start_seconds = time.perf_counter() - start
    session.bind(inputs)
    for _ in range(2):  # ONNX Runtime lays out its arena in the second
        session.run()
    print(start_seconds, memory("VmHWM") - baseline)


if __name__ == "__main__":
    main(*sys.argv[1:])
