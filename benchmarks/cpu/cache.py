"""Shared objects, built once for each set of sources and flags."""

import ctypes
import hashlib
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .layers import ROOT, BenchError

NATIVE = Path(__file__).parent / "native"
CACHE = ROOT / "build" / "bench" / "cache"


def run_tool(command: Sequence[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"{Path(command[0]).name} failed:\n{done.stderr.strip()}")
    return done.stdout


def cached_folder(key: Sequence[bytes], fill: Callable[[Path], None]) -> Path:
    """A folder appears whole or not at all, so an interrupted build is never reused."""
    digests = b"".join(hashlib.sha256(part).digest() for part in key)
    folder = CACHE / hashlib.sha256(digests).hexdigest()[:24]
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            staged = Path(scratch) / "staged"
            staged.mkdir()
            fill(staged)
            if not folder.exists():
                staged.rename(folder)
    return folder


def link(folder: Path, source: Path, *flags: str | Path) -> None:
    run_tool(["cc", "-O3", "-shared", "-fPIC", source, *flags, "-o", folder / "library.so"])


def load(folder: Path) -> ctypes.CDLL:
    return ctypes.CDLL(str(folder / "library.so"))
