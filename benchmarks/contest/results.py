"""What contests measured, as stored in JSON, and the figures that follow from it."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..command import BenchError

FORMAT = 2
OWN, BASELINE, BEST = "convc", "baseline", "best peer"


@dataclass
class Timing:
    seconds: float  # the median of all samples
    rounds: list[float]  # the median of each round
    error: float
    right: bool
    variant: str
    input: list[int]
    workspace: int | None


@dataclass
class Entry:
    """A layer, or a whole model."""

    name: str
    repeat: int = 1
    flops: int = 0
    timings: dict[str, Timing] = field(default_factory=dict)  # of the libraries that could run it
    failures: dict[str, str] = field(default_factory=dict)
    figures: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass
class Results:
    """Of one setting. A whole model is a network with one entry."""

    machine: str
    setting: str
    whole: bool
    sides: list[str]  # convc, its variations and the baseline
    peers: dict[str, str]  # name to version
    rivals: list[str]  # the peers that can be the best
    threads: int = 0  # on a CPU
    fma_peak: float = 0  # F32 operations a second on one core
    overheads: dict[str, float] = field(default_factory=dict)
    error_unit: str = "as a relative L2 distance"
    networks: dict[str, list[Entry]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        threads = f", {self.threads} thread{'s' * (self.threads > 1)}"
        return self.setting + threads * bool(self.threads)

    def entries(self) -> dict[str, Entry]:
        return {
            network if self.whole else f"{network}/{entry.name}": entry
            for network, entries in self.networks.items()
            for entry in entries
        }

    def best_peer(self, entry: Entry) -> str | None:
        right = [name for name, t in entry.timings.items() if name in self.rivals and t.right]
        return min(right, key=lambda name: entry.timings[name].seconds, default=None)

    def total(self, entries: Sequence[Entry], library: str) -> float | None:
        """None unless the library ran every entry. BEST is chosen for each."""
        total = 0.0
        for entry in entries:
            name = self.best_peer(entry) if library == BEST else library
            if name not in entry.timings:
                return None
            total += entry.timings[name].seconds * entry.repeat
        return total

    def speedup(self, entries: Sequence[Entry], other: str = BEST, side: str = OWN) -> float | None:
        return ratio(self.total(entries, other), self.total(entries, side))


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def report_faults(runs: Sequence[Results]) -> int:
    """Returns the exit status, which only convc's own failures decide."""
    faults = {
        f"{side} on {name}: {cause}\n": None
        for run in runs
        for name, entry in run.entries().items()
        for side, cause in entry.failures.items()
        if side not in (*run.peers, BASELINE)
    }
    sys.stderr.writelines(faults)
    return 1 if faults else 0


def save(runs: Sequence[Results], path: Path | None) -> None:
    """Called as the figures come, so that an interrupted run leaves them."""
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"format": FORMAT, "runs": list(map(asdict, runs))}, indent=1))


def load(path: Path) -> list[Results]:
    try:
        stored = json.loads(path.read_text())
        if stored["format"] != FORMAT:
            raise ValueError("another version of the format")
        for entries in (each for run in stored["runs"] for each in run["networks"].values()):
            for entry in entries:
                entry["timings"] = {name: Timing(**t) for name, t in entry["timings"].items()}
            entries[:] = [Entry(**entry) for entry in entries]
        return [Results(**run) for run in stored["runs"]]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BenchError(f"{path} does not hold results of this benchmark: {error}") from error
