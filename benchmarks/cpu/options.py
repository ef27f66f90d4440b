"""The flags of scripts/bench."""

import argparse
from pathlib import Path

from ..command import new_parser, parse_with_flags, thread_counts
from ..contest.tables import VARIATIONS
from ..models import quantize, selection
from .libraries import PEERS
from .machine import CPU_FLAGS


def add_layer_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("networks", nargs="*", help="names such as resnet50 or unseen, or spec files (all 12)")
    add("--layers", nargs="+", default=["*"], metavar="PATTERN", help="names, with wildcards")
    add("--isa", choices=list(CPU_FLAGS), help="hold both sides to this (the CPU's best)")
    add("--dtype", choices=["f32", "f16", "u8", "s8"], help="(f32)")
    add("--algorithm", choices=["auto", "direct", "winograd"], help="(auto)")
    add("--compare", nargs="+", choices=VARIATIONS, help="variations of convc")
    add("--per-layer", action="store_true", help="print each layer's times and errors too")
    add("--threads", type=thread_counts, default=[1], metavar="N,N", help="for every library (1)")
    add("--seconds", type=float, help="for each layer and thread count (0.2)")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    selection.add_arguments(parser, ["suite"])
    add = parser.add_argument
    add("--quick", action="store_true", help="times only, briefly, and beside the rivals alone")
    for flag, side, how in (
        ("--run-time-sizes", "run-time", "without --shape"),
        ("--f16", "f16", "in F16"),
        ("--fast", "fast", "with --precision fast"),
        ("--reproducible", "reproducible", "with --reproducible"),
    ):
        add(flag, action="append_const", dest="compare", const=side, help=f"also compile {how}")
    add("--quantize", choices=quantize.KINDS, help="time models from ONNX Runtime's quantizer")
    add("--threads", type=thread_counts, default=[1, 2], metavar="N,N", help="(1,2)")
    add("--seconds", type=float, help="for each model and thread count (8, or 1.5 with --quick)")


def parse_run(arguments: list[str], whole: bool) -> argparse.Namespace:
    parser = new_parser(
        f"scripts/bench{' --whole' * whole}",
        "Times convc beside other libraries: on layers, or after --whole on models. "
        "`scripts/bench report` prints stored results and draws their chart.",
    )
    parser.set_defaults(whole=whole, isa=None, dtype="f32", algorithm="auto", compare=[])
    parser.set_defaults(per_layer=False, quick=False, quantize=None)
    (add_model_arguments if whole else add_layer_arguments)(parser)
    add = parser.add_argument
    add("--peers", nargs="*", choices=PEERS, help="alone, none (all that apply)")
    add("--peers-only", action="store_true", help="leave convc out")
    add(
        "--baseline", type=Path, metavar="CONVC", help="time another build, by default with no peer"
    )
    add("--json", type=Path, metavar="FILE", help="store the results")
    add("--chart", type=Path, metavar="SVG", help="draw the speed-ups")
    options = parse_with_flags(parser, arguments)
    if options.quantize and options.compare:
        parser.error("--quantize cannot be used with a flag that also compiles in another way")
    return options


def parse_report(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench report", description="Prints stored results.")
    add = parser.add_argument
    add("results", nargs="+", type=Path, help="files written by --json")
    add("--per-layer", action="store_true", help="each layer's times and errors too")
    add("--csv", type=Path, help="write the first file's layers")
    add("--chart", type=Path, metavar="SVG", help="draw the speed-ups")
    return parser.parse_args(arguments)
