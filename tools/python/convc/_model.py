"""Has the tool compile a model, and links the archive into this process."""

import json
import os
import shlex
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convc._library import Lane, Library, Port
from convc._tool import PACKAGE, TOOL, Error, InputError, call, words_of


def write_archive(path: Path, folder: Path, flags: Mapping[str, object], start: Path) -> None:
    """Relative paths among the flags begin at `start`."""
    command = [str(TOOL), "compile", str(path), "-o", str(folder)]
    for warning in call(command + words_of({**flags, "whole": True}), start):
        warnings.warn(warning, stacklevel=3)


def load_archive(folder: Path, flags: Mapping[str, object], start: Path) -> Library:
    (archive,) = folder.glob("lib*.a")
    name = archive.stem.removeprefix("lib")
    shared = folder / "model.so"
    compiler = shlex.split(str(flags.get("cc") or "cc"))
    options = ["-O1", "-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic", f"-DMODEL={name}_model"]
    files = ["-iquote", str(folder), "-o", str(shared), str(PACKAGE / "bridge.c"), str(archive)]
    weights = folder / f"{name}.weights"
    target = json.loads((folder / f"{name}.manifest.json").read_bytes())["target"]
    try:
        call([*compiler, *options, *files, "-lm", "-ldl"], start)
        return Library(shared, weights if weights.exists() else None, "opencl" in target)
    except (Error, OSError) as error:
        if shared.exists() and isinstance(error, Error):
            raise
        hint = "the code cannot be loaded here; for another machine, give its flags to save()"
        raise Error(f"{hint}\n{error}") from error


class Model:
    """A compiled model. Any number of threads may call it at once."""

    def __init__(self, path: str | os.PathLike[str], **flags: object) -> None:
        self._path, self._flags, self._start = Path(path).absolute(), flags, Path.cwd()
        # Unlike what save() writes, this code runs only here.
        here = {} if flags.get("target") or flags.get("plan") else {"target": "host"}
        with tempfile.TemporaryDirectory(prefix="convc-") as folder:
            write_archive(self._path, Path(folder), flags | here, self._start)
            self._library = load_archive(Path(folder), flags, self._start)
        self._threads = int(str(flags.get("threads") or 1))
        self._idle_lanes: list[Lane] = []

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._library.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._library.outputs

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:  # noqa: ANN401
        """Returns a new array, or a tuple of them if the model has several outputs."""
        ports = self._library.inputs
        if named or len(inputs) != len(ports):
            rest = [port.name for port in ports[len(inputs) :]]
            if len(inputs) > len(ports) or named.keys() != set(rest):
                raise InputError(
                    f"the model's inputs are {[port.name for port in ports]}, but it was given "
                    f"{len(inputs)} in order and {list(named)} by name"
                )
            inputs += tuple(named[name] for name in rest)
        arrays = list(map(dense, inputs, ports))
        lane = self._take_lane()
        try:
            outputs = lane.run(arrays)
        finally:
            self._idle_lanes.append(lane)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def save(self, folder: str | os.PathLike[str], **flags: object) -> None:
        """Writes what `convc compile` does, with the model's flags and these in their place."""
        write_archive(self._path, Path(folder).absolute(), self._flags | flags, self._start)

    def _take_lane(self) -> Lane:
        try:
            while (lane := self._idle_lanes.pop()).process != os.getpid():
                pass
        except IndexError:
            lane = Lane(self._library, self._threads)
        return lane


def dense(value: ArrayLike, port: Port) -> NDArray[Any]:
    """The array itself where C can read it, or else a copy."""
    array = np.asarray(value, order="C")
    if array.dtype != port.dtype:
        raise InputError(
            f'input "{port.name}" has type {array.dtype}, but the model\'s is {port.dtype}'
        )
    return array if array.flags.aligned else array.copy()


def compile(path: str | os.PathLike[str], **flags: object) -> Model:
    """Compiles an ONNX model whole. The keywords are the flags of `convc compile`."""
    return Model(path, **flags)
