"""Models the hot loops of the suite's dense layers on Arm cores with llvm-mca. Nothing is run."""

import argparse
import fnmatch
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
NETWORKS = ROOT / "benchmarks" / "networks"

QUANTIZATION = {
    "input": {"scale": 0.02, "zero_point": -3},
    "weights": {"scale": 0.01, "zero_point": 0},
    "output": {"scale": 0.5, "zero_point": 1},
}
# The spec's keys for each type, and the share of that type's peak that a loop should reach.
TYPES: dict[str, tuple[dict[str, Any], float]] = {
    "f32": ({"dtype": "f32"}, 0.90),
    "f16": ({"dtype": "f16", "precision": "fast"}, 0.75),
    "s8": ({"dtype": "s8", "quantization": QUANTIZATION}, 0.85),
    # The step that corrects a model's layer for its weights' zero point. Each product needs a load.
    "s8-input-sums": ({"dtype": "s8", "quantization": QUANTIZATION, "out_channels": 1}, 0.50),
}
# With fewer channels, a layer cannot fill a vector or one step of a dot product.
LEAST_DENSE_CHANNELS = 8


@dataclass(frozen=True)
class Loop:
    layer: str
    method: str
    shares: list[float]  # of the peak, for each processor
    spills: int  # of vectors, in the innermost loop
    settings: str


def dense_layers(networks: list[str], patterns: list[str]) -> list[dict[str, Any]]:
    layers = []
    for network in networks:
        for layer in json.loads((NETWORKS / f"{network}.json").read_text())["kernels"]:
            name = f"{network}_{layer['name']}"
            channels = min(layer["input"][3], layer["out_channels"])
            dense = layer.get("groups", 1) == 1 and channels >= LEAST_DENSE_CHANNELS
            if dense and any(fnmatch.fnmatch(layer["name"], pattern) for pattern in patterns):
                layers.append(layer | {"name": name})
    return layers


def explain(layers: list[dict[str, Any]], options: argparse.Namespace) -> list[Loop]:
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder) / "layers.json"
        spec.write_text(json.dumps({"kernels": layers}))
        command = [options.convc, "explain", spec, "--json", "--target", options.target]
        command += [f"--cpu={cpu}" for cpu in options.cpus]
        command += [f"--set={setting}" for setting in options.set]
        result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode != 0:
        sys.exit(result.returncode)

    loops = []
    for layer, kernel in zip(layers, json.loads(result.stdout)["kernels"], strict=True):
        plan = kernel["plans"][0]
        if "not_modelled" in plan:
            sys.exit(f"{layer['name']}: {plan['not_modelled']}")
        hot = plan["hot_loop"]
        transposed = layer.get("op") == "conv_transpose"
        method = plan["algorithm"] + (" transposed" if transposed else "")
        shares = [model["share_of_peak"] for model in hot["modelled"]]
        spills = hot["body"]["vector_spills"]
        loops.append(Loop(layer["name"], method, shares, spills, plan["settings"]))
    return loops


def print_loops(dtype: str, loops: list[Loop], options: argparse.Namespace) -> None:
    print(f"\n| {dtype} layer | method | {' | '.join(options.cpus)} | spills |")
    print("|---|---|" + "--:|" * (len(options.cpus) + 1))
    for loop in loops:
        shares = " | ".join(f"{share:.0%}" for share in loop.shares)
        settings = f" {loop.settings}" if options.settings else ""
        print(f"| {loop.layer} | {loop.method} | {shares} | {loop.spills} |{settings}", flush=True)


def print_summary(results: dict[str, list[Loop]], cpus: list[str]) -> None:
    print("\n| type | model | loops | least | median | bar | under the bar | with spills |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for dtype, loops in results.items():
        bar = TYPES[dtype][1]
        for index, cpu in enumerate(cpus):
            shares = [loop.shares[index] for loop in loops]
            print(
                f"| {dtype} | {cpu} | {len(loops)} | {min(shares):.0%} "
                f"| {statistics.median(shares):.0%} | {bar:.0%} "
                f"| {sum(share < bar for share in shares)} "
                f"| {sum(loop.spills > 0 for loop in loops)} |"
            )


def main() -> None:
    networks = sorted(path.stem for path in NETWORKS.glob("*.json"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=networks, default=networks)
    parser.add_argument("--layers", nargs="+", default=["*"], help="names, or patterns as res3*")
    parser.add_argument("--dtypes", nargs="+", choices=list(TYPES), default=list(TYPES))
    parser.add_argument("--cpus", nargs="+", default=["neoverse-n1", "neoverse-v2"])
    parser.add_argument("--target", default="arm-neon-f16")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--settings", action="store_true", help="print each plan's settings")
    parser.add_argument("--convc", default=ROOT / "build" / "bin" / "convc")
    options = parser.parse_args()
    if not Path(options.convc).is_file():
        parser.error(f"{options.convc} is missing; run scripts/build")
    layers = dense_layers(options.networks, options.layers)
    if not layers:
        parser.error("no dense layer matches")

    print("Share of the FMA or dot-product peak, modelled by llvm-mca and not measured.")
    results = {}
    for dtype in options.dtypes:
        results[dtype] = explain([layer | TYPES[dtype][0] for layer in layers], options)
        print_loops(dtype, results[dtype], options)
    print_summary(results, options.cpus)


if __name__ == "__main__":
    main()
