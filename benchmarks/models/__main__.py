"""The command line of scripts/bench --whole."""

import argparse
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from ..cpu.__main__ import describe_cpu
from ..cpu.layers import BenchError
from . import chart, quantize, selection, tables
from .build import Compiler
from .contest import Contest, Rules
from .results import RIVALS, Results
from .runtimes import PEERS


def parse_run(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench --whole",
        description="Times whole models beside other runtimes. Flags after -- go to "
        "`convc compile`. `scripts/bench --whole report` prints stored results.",
    )
    selection.add_arguments(parser, ["suite"])
    add = parser.add_argument
    add("--quick", action="store_true", help="times only, briefly, and without ncnn")
    add("--peers", nargs="*", choices=PEERS, help="alone, none (all)")
    add("--peers-only", action="store_true", help="leave convc out")
    add("--run-time-sizes", action="store_true", help="also compile without --shape, and compare")
    add("--f16", action="store_true", help="also compile with --dtype f16, and compare")
    add(
        "--quantize",
        choices=quantize.KINDS,
        help="time 8-bit models, from ONNX Runtime's quantizer",
    )
    add("--seconds", type=float, help="for each model and thread count (8, or 1.5 with --quick)")
    add("--json", type=Path, metavar="FILE", help="store the results")
    add("--chart", type=Path, metavar="SVG", help="draw the speed-ups")
    return selection.parse(parser, arguments)


def rules_from(options: argparse.Namespace) -> Rules:
    cores = len(os.sched_getaffinity(0))
    if options.threads[-1] > cores:
        raise BenchError(f"cannot time {options.threads[-1]} threads on {cores} cores")
    peers, seconds = (RIVALS, 1.5) if options.quick else (RIVALS if options.quantize else PEERS, 8)
    if options.quantize and (options.f16 or options.run_time_sizes):
        raise BenchError("--quantize cannot be used with --f16 or --run-time-sizes")
    return Rules(
        compiler=None if options.peers_only else Compiler(options.convc, options.flags),
        peers=peers if options.peers is None else options.peers,
        threads=options.threads,
        seconds=seconds if options.seconds is None else options.seconds,
        bound=options.bound,
        times_only=options.quick,
        run_time_sizes=options.run_time_sizes,
        half=options.f16,
        quantization=options.quantize,
    )


def show(results: Results, chart_path: Path | None) -> None:
    print(tables.markdown(results))
    if chart_path:
        chart_path.write_text(chart.svg(results))


def run(options: argparse.Namespace) -> int:
    rules = rules_from(options)
    versions = {peer: version(peer) for peer in rules.peers}
    results = Results(describe_cpu(None)[0], options.flags, options.threads, versions)
    results.quantization = options.quantize
    status = 0
    for model in selection.chosen_models(options):
        print(f"timing {model.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            result = Contest(rules, model, Path(scratch)).run()
        results.models.append(result)
        for name in result.failures.keys() - PEERS:
            print(f"bench: {name} on {model.name}: {result.failures[name]}", file=sys.stderr)
            status = 1
        if options.json:  # after each model, so that an interrupted run leaves its figures
            results.save(options.json)
    show(results, options.chart)
    return status


def report(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/bench --whole report", description="Prints stored results as Markdown."
    )
    parser.add_argument("results", type=Path, help="a file written by --json")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the speed-ups")
    options = parser.parse_args(arguments)
    show(Results.load(options.results), options.chart)
    return 0


def main(arguments: list[str]) -> int:
    try:
        return report(arguments[1:]) if arguments[:1] == ["report"] else run(parse_run(arguments))
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
