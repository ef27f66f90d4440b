"""Builds a model into timed.c, and times its functions here or in node."""

import ctypes
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

SOURCE = Path(__file__).with_name("timed.c")
# Calls the function that each line of its input names, and prints the seconds and the result.
HOST = """
const program = new WebAssembly.Module(require("fs").readFileSync(process.argv[1]));
const wasi_snapshot_preview1 = new Proxy({}, {get: () => () => 0});
const {exports: code} = new WebAssembly.Instance(program, {wasi_snapshot_preview1});
code._initialize();
require("readline").createInterface({input: process.stdin}).on("line", (name) => {
  const start = performance.now(), result = code[name]();
  console.log(`${(performance.now() - start) / 1000} ${result}`);
});
"""

# Takes the name of a function of timed.c, and returns its seconds and its result.
Timer = Callable[[str], tuple[float, float]]


def compile_model(tool: str, model: Path, flags: Sequence[str], folder: Path) -> list[str | Path]:
    """Returns the end of a command that links it."""
    command: list[str | Path] = [tool, "compile", model, "--whole", "--name=m", "-o", folder]
    subprocess.run([*command, *flags], check=True, capture_output=True)
    return [folder / "libm.a", "-o", folder / "timed"]


def native_timer(tool: str, model: Path, flags: Sequence[str], folder: Path) -> Timer:
    files = compile_model(tool, model, flags, folder)
    compiler = ["cc", "-O2", "-shared", "-fPIC", "-mavx2", "-mfma"]
    subprocess.run([*compiler, "-I", folder, SOURCE, *files, "-lm"], check=True)
    code = ctypes.CDLL(str(folder / "timed"))

    def timer(name: str) -> tuple[float, float]:
        function = getattr(code, name)
        function.restype = ctypes.c_double
        start = time.perf_counter()
        result = function()
        return time.perf_counter() - start, result

    return timer


def node_timer(tool: str, model: Path, flags: Sequence[str], folder: Path) -> Timer:
    files = compile_model(tool, model, flags, folder)
    options = "-Wl,--export=run,--export=peak,--stack-first,-z,stack-size=1048576"
    compiler = ["clang", "--target=wasm32-wasi", "-msimd128", "-mexec-model=reactor", options]
    # Linking with -O2 would have wasm-opt rewrite the archive's code, where that is installed.
    subprocess.run(
        [*compiler, "-w", "-O2", "-I", folder, "-c", SOURCE, "-o", folder / "o"], check=True
    )
    subprocess.run([*compiler, folder / "o", *files], check=True)
    command: list[str | Path] = ["node", "--no-liftoff", "--eval", HOST, folder / "timed"]
    node = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def timer(name: str) -> tuple[float, float]:
        assert node.stdin and node.stdout
        print(name, file=node.stdin, flush=True)
        seconds, result = map(float, node.stdout.readline().split())
        return seconds, result

    return timer
