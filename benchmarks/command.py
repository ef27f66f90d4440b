"""What the benchmarks' command lines share."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[1]


class BenchError(Exception):
    """A fault that the user can mend."""


def new_parser(name: str | None, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=name, description=description)
    tool = ROOT / "build/bin/convc"
    parser.add_argument("--convc", type=Path, default=tool, help="(build/bin/convc)")
    return parser


def parse_with_flags(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    """What follows -- becomes `flags`."""
    parser.epilog = "Flags after -- go to `convc compile`."
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    options.flags = tuple(arguments[split + 1 :])
    return options


def thread_counts(text: str) -> list[int]:
    counts = sorted({int(count) for count in text.split(",")})
    if counts[0] < 1:
        raise ValueError(text)
    return counts


def exit_with(name: str, main: Callable[[list[str]], int | None]) -> NoReturn:
    try:
        sys.exit(main(sys.argv[1:]))
    except (BenchError, OSError, ModuleNotFoundError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
