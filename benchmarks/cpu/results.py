"""What a run measured, as stored in JSON, and the figures that follow from it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .layers import BenchError

FORMAT = 1


@dataclass
class Timing:
    seconds: float  # the median
    fastest: float
    rounds: int
    error: float | None  # None for an answer that is not finite
    right: bool
    variant: str
    input: list[int]
    workspace: int | None


@dataclass
class LayerResult:
    name: str
    repeat: int
    flops: int
    timings: dict[str, Timing]  # a peer that cannot run the layer is absent


@dataclass
class Results:
    cpu: str
    isa: str
    dtype: str
    algorithm: str
    threads: int
    flags: list[str]
    fma_peak: float  # F32 operations a second on one core
    peers: dict[str, str]  # name to version
    overheads: dict[str, float]
    sides: list[str]
    networks: dict[str, list[LayerResult]] = field(default_factory=dict)

    def layers(self) -> list[tuple[str, LayerResult]]:
        return [(name, layer) for name, layers in self.networks.items() for layer in layers]

    def seconds(self, layer: LayerResult, library: str) -> float | None:
        """`best` is the fastest peer that is right. A named library's time stands even if it is
        wrong, so that a saturating 8-bit kernel can be shown."""
        if library == "best":
            library = self.best_peer(layer) or ""
        return layer.timings[library].seconds if library in layer.timings else None

    def best_peer(self, layer: LayerResult) -> str | None:
        right = [name for name, t in layer.timings.items() if name in self.peers and t.right]
        return min(right, key=lambda name: layer.timings[name].seconds, default=None)

    def total(self, network: str, library: str) -> float | None:
        """None if the library cannot run every layer."""
        total = 0.0
        for layer in self.networks[network]:
            if (seconds := self.seconds(layer, library)) is None:
                return None
            total += seconds * layer.repeat
        return total

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"format": FORMAT} | asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            stored = json.loads(path.read_text())
            if stored.pop("format") != FORMAT:
                raise ValueError("another version of the format")
            for layers in stored["networks"].values():
                for layer in layers:
                    layer["timings"] = {n: Timing(**t) for n, t in layer["timings"].items()}
                layers[:] = [LayerResult(**layer) for layer in layers]
            return cls(**stored)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BenchError(f"{path} does not hold results of this benchmark: {error}") from error


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or denominator is None else numerator / denominator
