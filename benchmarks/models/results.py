"""What a run measured, as stored in JSON, and the figures that follow from it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..cpu.layers import BenchError
from ..cpu.results import ratio

FORMAT = "models 1"
RIVALS = ("onnxruntime", "openvino")  # a speed-up is over the faster of these
RUN_TIME = "convc, run-time sizes"
HALF = "convc, F16"


@dataclass
class Timing:
    runtime: str
    threads: int
    seconds: float  # the median
    fastest: float
    runs: int
    error: float  # against ONNX Runtime in F32


@dataclass
class Footprint:
    start_seconds: float
    peak_bytes: int  # beyond Python, NumPy and the inputs


@dataclass
class Compilation:
    cold_seconds: float
    cached_seconds: float
    archive_bytes: int


@dataclass
class ModelResult:
    name: str
    file_bytes: int
    inputs: dict[str, list[int]]
    timings: list[Timing] = field(default_factory=list)  # of right answers only
    footprints: dict[str, Footprint] = field(default_factory=dict)
    compilation: Compilation | None = None
    failures: dict[str, str] = field(default_factory=dict)  # by runtime
    quantization_error: float | None = None  # of an 8-bit model, where no product saturates

    def timing(self, runtime: str, threads: int) -> Timing | None:
        return next((t for t in self.timings if (t.runtime, t.threads) == (runtime, threads)), None)

    def seconds(self, runtime: str, threads: int) -> float | None:
        timing = self.timing(runtime, threads)
        return timing.seconds if timing else None

    def rival_seconds(self, threads: int) -> float | None:
        return min(filter(None, (self.seconds(rival, threads) for rival in RIVALS)), default=None)

    def speedup(self, threads: int) -> float | None:
        return ratio(self.rival_seconds(threads), self.seconds("convc", threads))

    def scaling(self, runtime: str, threads: int) -> float | None:
        return ratio(self.seconds(runtime, 1), self.seconds(runtime, threads))


@dataclass
class Results:
    cpu: str
    flags: list[str]
    threads: list[int]
    peers: dict[str, str]  # name to version
    models: list[ModelResult] = field(default_factory=list)
    quantization: str | None = None

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"format": FORMAT} | asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            stored = json.loads(path.read_text())
            if stored.pop("format") != FORMAT:
                raise ValueError("another format")
            for model in stored["models"]:
                model["timings"] = [Timing(**timing) for timing in model["timings"]]
                model["footprints"] = {n: Footprint(**f) for n, f in model["footprints"].items()}
                model["compilation"] = model["compilation"] and Compilation(**model["compilation"])
            return cls(**stored | {"models": [ModelResult(**model) for model in stored["models"]]})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BenchError(f"{path} does not hold results of whole models: {error}") from error
