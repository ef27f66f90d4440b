"""Times one workload on every library, and checks every answer."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ..command import BenchError
from .results import Entry, Results, Timing
from .timing import Call, Pace, Rounds, interleave, median, warm_up
from .workload import Workload

HOPELESS = 2.5  # a variant whose warm-up is this many times the best is not tried again


@dataclass(frozen=True)
class Contest:
    results: Results
    work: Workload
    pace: Pace

    def run(self, network: str, entrants: Mapping[str, Iterable[Call]]) -> None:
        """Each library enters its variants, or none where it declines the workload."""
        work, calls, timings = self.work, {}, {}
        for name, entered in entrants.items():
            with work.dropped_on_failure(name):
                if name not in work.failures and (variants := list(entered)):
                    calls[name] = self.fastest(name, variants)
        for name, rounds in interleave(calls, self.pace).items():
            with work.dropped_on_failure(name):
                timings[name] = self.timing(name, calls[name], rounds)
        entry = Entry(work.name, work.repeat, work.flops, timings, work.failures, work.figures)
        self.results.networks.setdefault(network, []).append(entry)

    def verdict(self, name: str, call: Call) -> tuple[float, bool]:
        """The error of the call's latest answer, and whether that is right."""
        work = call.work or self.work
        error = work.error(call.outputs())
        return error, error <= (work.peer_bound if name in self.results.peers else work.bound)

    def refuse_wrong(self, name: str, error: float) -> None:
        """A peer whose 8-bit sums saturate is still timed."""
        if not (self.work.quantized and name in self.results.peers):
            raise BenchError(f"the answer is wrong, with an error of {error:.2g}")

    def fastest(self, name: str, variants: list[Call]) -> Call:
        """Among those with a right answer, if there are any."""
        for call in variants:
            warm_up(call, self.pace)
        verdicts = [self.verdict(name, call) for call in variants]
        right = [call for call, (_, is_right) in zip(variants, verdicts, strict=True) if is_right]
        if not right:
            self.refuse_wrong(name, min(verdicts)[0])
        variants = sorted(right or variants, key=lambda call: call.estimate)
        hopeful = {c.variant: c for c in variants if c.estimate <= HOPELESS * variants[0].estimate}
        if len(hopeful) > 1:
            interleave(hopeful, replace(self.pace, seconds=self.pace.seconds / 5, least_rounds=1))
        return min(variants, key=lambda call: call.estimate)

    def timing(self, name: str, call: Call, rounds: Rounds) -> Timing:
        error, is_right = self.verdict(name, call)  # again, since a run may spoil the next one
        if not is_right:
            self.refuse_wrong(name, error)
        # The overhead is an estimate, so it never takes more than half of a tiny layer's time.
        overhead = min(self.results.overheads.get(name, 0.0), call.estimate / 2)
        return Timing(
            seconds=median(rounds) - overhead,
            rounds=[statistics.median(samples) - overhead for samples in rounds],
            error=error,
            right=is_right,
            variant=call.variant,
            input=list((call.work or self.work).shape),
            workspace=call.workspace,
        )
