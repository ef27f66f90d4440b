"""Times models in node against x86-avx2, on one thread, beside what the two peaks predict."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.systems.timed import Timer, native_timer, node_timer

CPP = ["--target=cpp", "--system=wasm", "--cc=clang --target=wasm32-wasi -msimd128"]


def row(tool: str, entry: str, rounds: int, folder: Path) -> str:
    path, _, sizes = entry.partition("=")
    model, flags = Path(path), [f"--shape={sizes}"] * bool(sizes)
    timers: list[Timer] = [
        native_timer(tool, model, [*flags, "--target=x86-avx2"], folder / "native"),
        node_timer(tool, model, [*flags, "--target=wasm"], folder / "wasm"),
        node_timer(tool, model, [*flags, *CPP], folder / "cpp"),
    ]
    samples = []
    for _ in range(rounds):
        # The first of each pair fills the caches. Other programs only ever add time.
        times = [[timer("run"), timer("run")][1][0] for timer in timers]
        peaks = [seconds / work for seconds, work in (timer("peak") for timer in timers[:2])]
        samples.append(times + peaks)
    native, wasm, cpp, *operation_times = map(min, zip(*samples, strict=True))
    native_peak, wasm_peak = (1 / seconds for seconds in operation_times)
    return (
        f"| {model.stem} | {1e3 * native:.1f} | {1e3 * wasm:.1f} | {1e3 * cpp:.1f} "
        f"| {native / wasm:.2f} | {wasm_peak / 1e9:.0f} / {native_peak / 1e9:.0f} "
        f"| {native / wasm * native_peak / wasm_peak:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL.onnx[=1,3,480,640]")
    parser.add_argument("--convc", default="build/bin/convc")
    parser.add_argument("--rounds", type=int, default=25)
    arguments = parser.parse_args()
    print("| Model | x86-avx2, ms | wasm | cpp | wasm's speed | Peaks, GFLOP/s | Of predicted |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for number, entry in enumerate(arguments.models):
            print(row(arguments.convc, entry, arguments.rounds, Path(folder, str(number))))


if __name__ == "__main__":
    main()
