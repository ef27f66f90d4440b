"""The command line of scripts/bench."""

import argparse
import fnmatch
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import chart, tables
from .contest import Contest, Side, sides_for
from .kernels import Build, Network, compile_network
from .layers import ROOT, BenchError, Layer, find_spec, read_layers, suite
from .peers import CASES, open_peer
from .results import Results
from .timing import fma_peak

COMPARISONS = ("direct", "f16", "nchw", "run-time", "pixels", "threads")
CPU_FLAGS = {"avx512": "avx512vl", "avx2": "avx2"}


def parse_run(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Times convc beside other libraries. Flags after -- go to `convc compile`. "
        "`scripts/bench report` prints stored results and draws their chart.",
    )
    add = parser.add_argument
    add("networks", nargs="*", help="names such as resnet50 or unseen, or spec files (all 12)")
    add("--layers", nargs="+", default=["*"], metavar="PATTERN", help="names, with wildcards")
    add("--peers", nargs="*", choices=list(CASES), help="alone, none (all that apply)")
    add("--threads", type=int, default=1, help="for every library (1)")
    add("--isa", choices=list(CPU_FLAGS), help="hold both sides to this (the CPU's best)")
    add("--dtype", choices=["f32", "f16", "u8", "s8"], default="f32", help="(f32)")
    add("--algorithm", choices=["auto", "direct", "winograd"], default="auto", help="(auto)")
    add("--compare", nargs="+", choices=COMPARISONS, default=[], help="variations of convc")
    add("--seconds", type=float, default=0.2, help="to spend on each layer's rounds (0.2)")
    add("--convc", type=Path, default=ROOT / "build/bin/convc", help="(build/bin/convc)")
    add("--peers-only", action="store_true", help="leave convc out")
    add("--per-layer", action="store_true", help="print each layer's times and errors too")
    add("--json", type=Path, metavar="FILE", help="store the results")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    options.flags = arguments[split + 1 :]
    return options


def chosen_layers(options: argparse.Namespace) -> dict[str, list[Layer]]:
    paths = list(dict.fromkeys(map(find_spec, options.networks))) or suite()
    stems = [path.stem for path in paths]
    networks = {
        path.stem if stems.count(path.stem) == 1 else str(path): read_layers(path) for path in paths
    }
    names = [layer.name for layers in networks.values() for layer in layers]
    wanted = set()
    for pattern in options.layers:
        if not (matches := fnmatch.filter(names, pattern)):
            raise BenchError(f"no layer matches {pattern}")
        wanted.update(matches)
    kept = {name: [x for x in layers if x.name in wanted] for name, layers in networks.items()}
    return {name: layers for name, layers in kept.items() if layers}


def describe_cpu(wanted_isa: str | None) -> tuple[str, str]:
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    usable = [isa for isa, flag in CPU_FLAGS.items() if flag in info.get("flags", "").split()]
    if not usable or wanted_isa not in (None, *usable):
        raise BenchError(f"this CPU lacks {wanted_isa or 'avx2'}")
    return info["model name"], wanted_isa or usable[0]


def chosen_peers(options: argparse.Namespace, isa: str) -> list[str]:
    able = [name for name, cases in CASES.items() if (isa, options.dtype) in cases]
    if unable := set(options.peers or []) - set(able):
        raise BenchError(f"{', '.join(sorted(unable))} cannot be timed in {options.dtype} on {isa}")
    return able if options.peers is None else options.peers


def compile_all(
    options: argparse.Namespace, isa: str, builds: set[Build], networks: dict[str, list[Layer]]
) -> dict[str, dict[Build, Network]]:
    if builds and not options.convc.is_file():
        raise BenchError(f"{options.convc} does not exist; run scripts/build, or give --convc")
    tool, flags = options.convc.resolve(), ["--target", f"x86-{isa}", *options.flags]

    def compile_one(name: str) -> dict[Build, Network]:
        built = {b: Network(compile_network(tool, flags, b, networks[name]), b) for b in builds}
        if built:
            print(f"compiled {name}", file=sys.stderr)
        return built

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(networks, pool.map(compile_one, networks), strict=True))


def run(options: argparse.Namespace) -> int:
    networks = chosen_layers(options)
    cpu, isa = describe_cpu(options.isa)
    base = Side(Build(options.dtype, options.algorithm), options.threads)
    sides = {} if options.peers_only else sides_for(base, options.compare)
    cores = len(os.sched_getaffinity(0))
    for side in (base, *sides.values()):
        if not 1 <= side.threads <= cores:
            raise BenchError(f"cannot time {side.threads} threads on {cores} cores")
    peers = {name: open_peer(name, isa) for name in chosen_peers(options, isa)}
    compiled = compile_all(options, isa, {side.build for side in sides.values()}, networks)
    contest = Contest(peers, sides, base, options.seconds)
    results = Results(
        *(cpu, isa, options.dtype, options.algorithm, options.threads, options.flags),
        fma_peak=fma_peak(isa),
        peers={name: peer.version for name, peer in peers.items()},
        overheads=contest.overheads,
        sides=list(sides),
    )
    for name, layers in networks.items():
        print(f"timing {name}", file=sys.stderr)
        results.networks[name] = [contest.run(layer, compiled[name]) for layer in layers]
    print(tables.markdown(results, options.per_layer))
    if options.json:
        results.save(options.json)
    wrong = [
        f"{network}/{layer.name} ({side})"
        for network, layer in results.layers()
        for side in sides
        if not layer.timings[side].right
    ]
    if wrong:
        print(f"bench: convc's answer is wrong on {', '.join(wrong)}", file=sys.stderr)
    return 1 if wrong else 0


def report(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/bench report", description="Prints stored results as Markdown."
    )
    parser.add_argument("results", nargs="+", type=Path, help="files written by --json")
    parser.add_argument(
        "--per-layer", action="store_true", help="each layer's times and errors too"
    )
    parser.add_argument("--csv", type=Path, help="write the first file's layers")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the speed-ups")
    options = parser.parse_args(arguments)
    runs = [Results.load(path) for path in options.results]
    if options.csv:
        options.csv.write_text(tables.layers_csv(runs[0]))
    if options.chart:
        options.chart.write_text(chart.svg(runs))
    print("\n\n".join(tables.markdown(results, options.per_layer) for results in runs))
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
