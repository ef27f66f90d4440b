"""Runs convc as a user would, and links what it writes into a shared object."""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .command import ROOT, BenchError

CACHE = ROOT / "build/bench/cache"
NATIVE = ROOT / "benchmarks/cpu/native"
LIBRARY = "library.so"


def run_tool(*command: object, given: str | None = None, **variables: str) -> str:
    words, environment = list(map(str, command)), os.environ | variables
    done = subprocess.run(
        words, input=given, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        name = Path(words[0]).name
        raise BenchError(f"{name} ended with status {done.returncode}:\n{done.stderr.strip()}")
    return done.stdout


def digest(*parts: bytes) -> str:
    digests = b"".join(hashlib.sha256(part).digest() for part in parts)
    return hashlib.sha256(digests).hexdigest()[:24]


def cached_folder(key: Sequence[bytes], fill: Callable[[Path], object]) -> Path:
    """A folder appears whole or not at all, so an interrupted build is never reused."""
    folder = CACHE / digest(*key)
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            staged = Path(scratch) / "staged"
            staged.mkdir()
            fill(staged)
            if not folder.exists():
                staged.rename(folder)
    return folder


def link(folder: Path, *flags: str | Path) -> Path:
    """With any archive in the folder. Two builds in one process each call their own symbols."""
    archives = ["-Wl,--whole-archive", *folder.glob("lib*.a"), "-Wl,--no-whole-archive"]
    options = ["-O3", "-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic", "-I", folder]
    run_tool("cc", *options, *flags, *archives, "-ldl", "-lm", "-o", folder / LIBRARY)
    return folder


@dataclass(frozen=True)
class Compiler:
    tool: Path
    flags: tuple[str, ...] = ()
    target: str = "host"  # unless the flags choose one

    def with_flags(self, *more: str) -> "Compiler":
        return replace(self, flags=(*self.flags, *more))

    def run(self, *arguments: str | Path, **variables: str) -> str:
        if not self.tool.is_file():
            raise FileNotFoundError(f"{self.tool} does not exist; scripts/build builds the tool")
        has_target = any(flag.startswith(("--target", "--plan")) for flag in self.flags)
        target = [] if has_target else ["--target", self.target]
        return run_tool(self.tool.resolve(), *arguments, *target, *self.flags, **variables)

    def compile_model(self, model: Path, folder: Path, *flags: str, **variables: str) -> Path:
        # A baseline may be a release for which --whole is not the default.
        self.run("compile", model, "--whole", *flags, "-o", folder, **variables)
        return folder

    def compile_spec(self, spec: str, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "network.json").write_text(spec)
        self.run("compile", folder / "network.json", "-o", folder)
        return folder
