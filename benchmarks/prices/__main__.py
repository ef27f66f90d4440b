"""The command line of scripts/fit-prices."""

import argparse
import sys
from pathlib import Path

import numpy as np

from ..command import ROOT, BenchError, exit_with
from ..cpu.machine import describe_cpu
from ..models import selection
from ..models.catalogue import UNSEEN
from . import fit, timings

HEADER = ROOT / "schedules/cpu/prices.h"
COLUMNS = {"x86-avx512": 0, "x86-avx2": 1}


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/fit-prices",
        description="Fits schedules/cpu/prices.h to the stored timings of one schedule. The layers "
        "of the models in the group `unseen` only test the fit.",
    )
    add = parser.add_argument
    add("schedule", choices=COLUMNS)
    add("--time", type=int, metavar="ROUNDS", help="first add timings of random plans")
    add("--seed", type=int, default=1, help="of the first round (1)")
    add("--write", action="store_true", help="store the new prices")
    add("--probe", type=Path, default=ROOT / "build/bin/convc_price_probe", help=argparse.SUPPRESS)
    selection.add_arguments(parser, ["suite", "unseen"])
    return parser.parse_args(arguments)


def main(arguments: list[str]) -> None:
    options = parse(arguments)
    probe = timings.Probe(options.probe, options.schedule)
    path = Path(__file__).with_name(f"{options.schedule}.json")
    for model in selection.chosen_models(options) if options.time else []:
        print(f"timing {model.name}", file=sys.stderr)
        new = timings.gather(probe, model, range(options.seed, options.seed + options.time))
        timings.save(timings.load(path) + new if path.exists() else new, describe_cpu()[0], path)
    if not path.exists():
        raise BenchError(f"{options.schedule} has no timings yet; gather some with --time")

    entries = timings.load(path)
    column, header = COLUMNS[options.schedule], HEADER.read_text()
    names = list(fit.read_prices(header, 0))
    prior, stored = (np.array([*fit.read_prices(header, i).values()]) for i in (0, column))
    samples = fit.Samples(
        np.array([[work.get(n, 0) for n in names] for work in probe.call("count", given=entries)]),
        np.array([entry["seconds"] for entry in entries]),
        np.array([entry["group"] for entry in entries]),
    )
    is_test = np.array([entry["model"] in UNSEEN for entry in entries])
    fitted = fit.fit(samples.where(~is_test), prior)
    print("set       timings  prices  scatter  regret")
    for name, chosen in (("training", ~is_test), ("test", is_test)):
        part = samples.where(chosen)
        for kind, prices in (("usual", prior), ("stored", stored), ("fitted", fitted)):
            if chosen.any():
                figures = f"{part.scatter(prices):7.1%} {part.regret(prices):7.1%}"
                print(f"{name:<9} {chosen.sum():7}  {kind:<7} {figures}")
    if options.write:
        HEADER.write_text(fit.with_prices(header, column, dict(zip(names, fitted, strict=True))))


if __name__ == "__main__":
    exit_with("fit-prices", main)
