"""Times one layer on every library, and checks every answer."""

import math
import statistics
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from .kernels import Build, Network
from .layers import Layer
from .peers import Peer
from .results import LayerResult, Timing
from .timing import Call, interleave, warm_up
from .workload import TOLERANCE, Workload

LEAST_ROUNDS = 3
HOPELESS = 2.5  # a variant whose warm-up is this many times the best is not tried again


@dataclass(frozen=True)
class Side:
    """One way to run convc."""

    build: Build
    threads: int
    enlargement: int = 1


def sides_for(base: Side, comparisons: list[str]) -> dict[str, Side]:
    """convc as asked for, and each variation on it."""
    run_time = replace(base, build=replace(base.build, run_time_sizes=True))
    variations = {
        "direct": replace(base, build=replace(base.build, algorithm="direct")),
        "f16": replace(base, build=replace(base.build, dtype="f16")),
        "nchw": replace(base, build=replace(base.build, layout="nchw")),
        "run-time": run_time,
        "pixels": replace(run_time, enlargement=10),
        "threads": replace(base, threads=2 * base.threads),
    }
    wanted = {*comparisons, "run-time"} if "pixels" in comparisons else {*comparisons}
    return {"convc": base} | {name: side for name, side in variations.items() if name in wanted}


@dataclass
class Entrant:
    call: Call
    work: Workload
    estimate: float
    error: float

    @classmethod
    def checked(cls, call: Call, work: Workload) -> "Entrant":
        estimate = warm_up(call)
        return cls(call, work, estimate, work.error(call.output()))


def call_overhead(peer: Peer, dtype: str) -> float:
    """The time of a layer with next to no work in it: the cost of reaching the library."""
    with ExitStack() as cleanup:
        work = Workload(Layer("empty", (1, 1, 1, 16), 16, (1, 1)), dtype)
        calls = list(peer.calls(work, 1, cleanup))
        samples = interleave(calls, [warm_up(call) for call in calls], 0.1, LEAST_ROUNDS)
        return min(map(statistics.median, samples))


class Contest:
    def __init__(
        self, peers: Mapping[str, Peer], sides: Mapping[str, Side], base: Side, seconds: float
    ) -> None:
        self.peers, self.sides, self.base, self.seconds = peers, sides, base, seconds
        self.overheads = {
            name: call_overhead(peer, base.build.dtype) for name, peer in peers.items()
        }

    def run(self, layer: Layer, networks: Mapping[Build, Network]) -> LayerResult:
        work = Workload(layer, self.base.build.dtype)
        entrants: dict[str, Entrant] = {}
        with ExitStack() as cleanup:
            for name, side in self.sides.items():
                own = work
                if (side.build.dtype, side.enlargement) != (work.dtype, 1):
                    sized = layer.enlarged(side.enlargement) if side.enlargement > 1 else layer
                    own = Workload(sized, side.build.dtype)
                entrants[name] = Entrant.checked(networks[side.build].call(own, side.threads), own)
            for name, peer in self.peers.items():
                calls = peer.calls(work, self.base.threads, cleanup)
                if variants := [Entrant.checked(call, work) for call in calls]:
                    entrants[name] = self.fastest(variants)
            samples = self.race(list(entrants.values()), self.seconds, LEAST_ROUNDS)
        timings = {
            name: self.summarize(name, entrant, times)
            for (name, entrant), times in zip(entrants.items(), samples, strict=True)
        }
        return LayerResult(layer.name, layer.repeat, layer.flops, timings)

    def fastest(self, variants: list[Entrant]) -> Entrant:
        """Among those with a right answer, if there are any."""
        variants = [v for v in variants if v.error <= TOLERANCE[v.work.dtype]] or variants
        best = min(variant.estimate for variant in variants)
        variants = [variant for variant in variants if variant.estimate <= HOPELESS * best]
        if len(variants) > 1:
            samples = self.race(variants, self.seconds / 5, 1)
            for variant, times in zip(variants, samples, strict=True):
                variant.estimate = min(variant.estimate, *times)
        return min(variants, key=lambda variant: variant.estimate)

    @staticmethod
    def race(entrants: list[Entrant], seconds: float, least_rounds: int) -> list[list[float]]:
        calls, estimates = [e.call for e in entrants], [e.estimate for e in entrants]
        return interleave(calls, estimates, seconds, least_rounds)

    def summarize(self, name: str, entrant: Entrant, times: list[float]) -> Timing:
        # The overhead is an estimate, so it never takes more than half of a tiny layer's time.
        overhead = min(self.overheads.get(name, 0.0), min(times) / 2)
        return Timing(
            seconds=statistics.median(times) - overhead,
            fastest=min(times) - overhead,
            rounds=len(times),
            error=entrant.error if math.isfinite(entrant.error) else None,
            right=entrant.error <= TOLERANCE[entrant.work.dtype],
            variant=entrant.call.variant,
            input=list(entrant.work.layer.input),
            workspace=entrant.call.workspace,
        )
