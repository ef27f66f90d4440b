"""Runs clang-tidy once on each translation unit that has a C or C++ file of the checkout."""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CROSS_COMPILERS = re.compile("mingw|emcc|aarch64|arm64|msvc")


def units_by_text(folders: list[Path]) -> dict[bytes, tuple[Path, Path]]:
    """The build folder and the unit of each source's text, since projects build from copies."""
    units: dict[bytes, tuple[Path, Path]] = {}
    for folder in folders:
        for database in sorted(folder.rglob("compile_commands.json")):
            for entry in json.loads(database.read_text()):
                unit = Path(entry["file"])
                if not unit.exists() or CROSS_COMPILERS.search(entry["command"]):
                    continue
                joined = re.findall(r'#include "(/.*)"', unit.read_text(errors="replace"))
                for source in [unit, *map(Path, joined)]:
                    units.setdefault(source.read_bytes(), (database.parent, unit))
    return units


def passes(folder: Path, unit: Path) -> bool:
    # Templates are parsed only where they are used, which saves a third of the time.
    flags = [] if unit.suffix == ".c" else ["-std=c++17", "-fdelayed-template-parsing"]
    extras = [f"--extra-arg={flag}" for flag in [*flags, "-fno-caret-diagnostics"]]
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", *extras]
    return subprocess.run([*command, "-p", str(folder), str(unit)], check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="that hold compile commands")
    parser.add_argument("--only-cover", action="store_true", help="only check that none is missing")
    arguments = parser.parse_args()
    units = units_by_text(arguments.folders)
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.c", "*.cpp"]
    sources = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    chosen = {source: units.get((ROOT / source).read_bytes()) for source in sources}
    if missing := [source for source, unit in chosen.items() if unit is None]:
        print("No build compiles", *missing, file=sys.stderr)
        return 1
    if arguments.only_cover:
        return 0
    # C takes no time, so it comes last and fills the gaps.
    work = sorted(
        {unit for unit in chosen.values() if unit}, key=lambda u: (u[1].suffix == ".c", u)
    )
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(lambda unit: passes(*unit), work))) else 1


if __name__ == "__main__":
    sys.exit(main())
