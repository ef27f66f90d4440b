"""A runtime's start-up time and peak memory, measured in a process of its own."""

import json
import re
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ..cpu.layers import ROOT, BenchError
from .results import Footprint
from .runtimes import session_class


def measure(runtime: str, path: Path, inputs: Path) -> Footprint:
    """`inputs` is an .npz file."""
    command = [sys.executable, "-m", __name__, runtime, str(path), str(inputs)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise BenchError(f"its process ended with status {done.returncode}: {last_line}")
    return Footprint(**json.loads(done.stdout.splitlines()[-1]))


def memory(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def main(runtime: str, path: str, inputs_file: str) -> None:
    inputs = dict(np.load(inputs_file))
    baseline = memory("VmRSS")
    open_session = session_class(runtime)
    start = time.perf_counter()
    session = open_session(Path(path), 1)
    start_seconds = time.perf_counter() - start
    session.bind(inputs)
    for _ in range(2):  # ONNX Runtime lays out its arena in the second
        session.run()
    print(json.dumps(asdict(Footprint(start_seconds, memory("VmHWM") - baseline))))


if __name__ == "__main__":
    main(*sys.argv[1:])
