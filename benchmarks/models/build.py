"""Compiles a model as a user would, and links its archive into a shared object."""

import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..cpu.cache import link
from ..cpu.layers import BenchError

SESSION = Path(__file__).parent / "native" / "session.c"


@dataclass(frozen=True)
class Compiler:
    tool: Path
    flags: Sequence[str]
    cache: Path | None = None  # instead of the user's

    def __post_init__(self) -> None:
        if not self.tool.is_file():
            raise BenchError(f"{self.tool} does not exist; run scripts/build, or give --convc")

    def compile(self, model: Path, flags: Sequence[str], folder: Path) -> float:
        """Returns the seconds that it took."""
        command = [str(self.tool.resolve()), "compile", str(model), "--whole", *flags, *self.flags]
        if not any(word.startswith(("--target", "--plan")) for word in command):
            command += ["--target", "host"]
        environment = os.environ | ({"XDG_CACHE_HOME": str(self.cache)} if self.cache else {})
        start = time.perf_counter()
        done = subprocess.run(
            [*command, "-o", folder], env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise BenchError(f"convc ended with status {done.returncode}:\n{done.stderr.strip()}")
        return time.perf_counter() - start


def archive_in(folder: Path) -> Path:
    (archive,) = folder.glob("lib*.a")
    return archive


def library_name(folder: Path) -> str:
    return archive_in(folder).stem.removeprefix("lib")


def link_session(folder: Path) -> None:
    archive = ["-Wl,--whole-archive", str(archive_in(folder)), "-Wl,--no-whole-archive"]
    link(folder, SESSION, "-I", folder, "-Wl,-Bsymbolic", *archive, "-pthread", "-lm")
