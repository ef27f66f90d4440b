"""Results as Markdown. A speed-up is the other's time over convc's, so above 1 convc is faster."""

from ..cpu.results import ratio
from ..cpu.tables import geometric_mean, number, table, times
from .results import HALF, RIVALS, RUN_TIME, ModelResult, Results

TITLES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
MS, MB = 1e3, 1e-6


def title(runtime: str) -> str:
    return TITLES.get(runtime, runtime)


def thread_count(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def setting(results: Results) -> str:
    peers = (f"{title(name)} {version}" for name, version in results.peers.items())
    flags = [f"convc with {' '.join(results.flags)}"] if results.flags else []
    flags += [f"8-bit, {results.quantization}"] if results.quantization else []
    return "; ".join([results.cpu, *flags, *peers])


def time_table(results: Results, threads: int) -> str:
    runtimes = ["convc", *results.peers]
    ratios = {"Speed-up": [model.speedup(threads) for model in results.models]}

    def over_convc(runtime: str) -> list[float | None]:
        pairs = ((m.seconds(runtime, threads), m.seconds("convc", threads)) for m in results.models)
        return [ratio(*pair) for pair in pairs]

    ratios |= {f"Over {name}": over_convc(name) for name in results.peers if name not in RIVALS}
    if any(run_time := over_convc(RUN_TIME)):
        ratios["Run-time sizes over fixed"] = run_time
    if any(half := over_convc(HALF)):
        ratios["F16 over F32"] = half

    rows = []
    for index, model in enumerate(results.models):
        timing = model.timing("convc", threads)
        rows.append(
            [
                model.name,
                *(number(model.seconds(runtime, threads), MS) for runtime in runtimes),
                *(times(column[index]) for column in ratios.values()),
                f"{timing.error:.1e}" if timing else "n/a",
            ]
        )
    means = (times(geometric_mean(column)) for column in ratios.values())
    rows.append(["Geometric mean", *[""] * len(runtimes), *means, ""])
    rivals = " and ".join(title(name) for name in RIVALS if name in results.peers)
    heading = f"Milliseconds on {thread_count(threads)}"
    heading += f", and the speed-up over the faster of {rivals}" if " and " in rivals else ""
    return table(heading, ["Model", *map(title, runtimes), *ratios, "Error"], rows)


def scaling_table(results: Results, threads: int) -> str:
    runtimes = ["convc", *results.peers]
    rows = (
        [model.name, *(times(model.scaling(runtime, threads)) for runtime in runtimes)]
        for model in results.models
    )
    return table(f"Speed on {threads} threads over one", ["Model", *map(title, runtimes)], rows)


def error_table(results: Results) -> str:
    runtimes = list(dict.fromkeys(t.runtime for model in results.models for t in model.timings))
    header = ["Model", *map(title, runtimes)]
    rows = []
    for model in results.models:
        timings = (model.timing(runtime, results.threads[0]) for runtime in runtimes)
        rows.append([model.name, *(f"{t.error:.2e}" if t else "n/a" for t in timings)])
        if model.quantization_error is not None:
            rows[-1].append(f"{model.quantization_error:.2e}")
    header += ["ONNX Runtime, not saturating"] if results.quantization else []
    return table("Relative L2 distance from the F32 model", header, rows)


def compile_table(models: list[ModelResult]) -> str:
    header = ["Model", "Compile, s", "Again, s", "Model, MB", "Archive, MB", "Archive over model"]
    rows = (
        [
            model.name,
            number(built.cold_seconds),
            number(built.cached_seconds),
            number(model.file_bytes, MB),
            number(built.archive_bytes, MB),
            times(built.archive_bytes / model.file_bytes),
        ]
        for model in models
        if (built := model.compilation)
    )
    return table("Compiling, with an empty cache and again", header, rows)


def footprint_table(results: Results, heading: str, field: str, scale: float) -> str:
    runtimes = ["convc", *results.peers]
    rows = (
        [m.name, *(number(getattr(m.footprints.get(n), field, None), scale) for n in runtimes)]
        for m in results.models
    )
    return table(heading, ["Model", *map(title, runtimes)], rows)


def markdown(results: Results) -> str:
    parts = [setting(results), *(time_table(results, threads) for threads in results.threads)]
    if 1 in results.threads:
        parts += [scaling_table(results, threads) for threads in results.threads if threads > 1]
    if results.quantization or any(m.timing(HALF, results.threads[0]) for m in results.models):
        parts.append(error_table(results))
    if any(model.compilation for model in results.models):
        parts += [
            compile_table(results.models),
            footprint_table(results, "Milliseconds to prepare or start", "start_seconds", MS),
            footprint_table(results, "Peak resident MB, beyond Python's own", "peak_bytes", MB),
        ]
    failures = [
        f"- {title(runtime)} on {model.name}: {' '.join(cause.split())[:200]}"
        for model in results.models
        for runtime, cause in model.failures.items()
    ]
    return "\n\n".join(parts + (["Left out:", "\n".join(failures)] if failures else []))
