"""One module for each way to run a model. Each has a class `Session` with the interface below."""

import importlib
from pathlib import Path
from typing import Protocol

from ...cpu.workload import Array

PEERS = ("onnxruntime", "openvino", "ncnn")


class Session(Protocol):
    def __init__(self, path: Path, threads: int) -> None:
        """All that an app does once, before it has an input."""

    def bind(self, inputs: dict[str, Array]) -> None:
        """Sets the inputs of the runs that follow."""

    def run(self) -> None:
        """From the model's input layout to its output layout."""

    def outputs(self) -> list[Array]:
        """Of the latest run, in the model's order."""


def session_class(runtime: str) -> type[Session]:
    """Loads only the runtime that is asked for."""
    found: type[Session] = importlib.import_module(f".{runtime}", __name__).Session
    return found
