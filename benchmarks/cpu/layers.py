"""The layers to time, read from spec files."""

import json
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).resolve().parents[1]
ROOT = BENCHMARKS.parent

# The benchmark chooses types and layouts itself, and times no fused operation but the bias.
REQUIRED_KEYS = {"name", "input", "out_channels", "kernel"}
KEYS = REQUIRED_KEYS | {"op", "strides", "dilations", "pads", "output_padding", "groups", "repeat"}

Pair = tuple[int, int]


class BenchError(Exception):
    """A fault that the user can mend."""


@dataclass(frozen=True)
class Layer:
    name: str
    input: tuple[int, ...]  # NHWC
    out_channels: int
    kernel: Pair
    op: str = "conv"
    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)
    pads: tuple[int, ...] = (0, 0, 0, 0)  # top, left, bottom, right
    output_padding: Pair = (0, 0)
    groups: int = 1
    repeat: int = 1

    @property
    def transposed(self) -> bool:
        return self.op == "conv_transpose"

    @property
    def one_dimensional(self) -> bool:
        return self.input[1] == self.kernel[0] == self.output[1] == 1

    @property
    def weights(self) -> tuple[int, ...]:
        """OHWI."""
        return (self.out_channels, *self.kernel, self.input[3] // self.groups)

    @property
    def output(self) -> tuple[int, ...]:
        return (self.input[0], self._output_size(0), self._output_size(1), self.out_channels)

    @property
    def flops(self) -> int:
        """Of the direct algorithm, without a transposed layer's inserted zeros."""
        pixels = math.prod((self.input if self.transposed else self.output)[:3])
        return 2 * pixels * math.prod(self.weights)

    def enlarged(self, factor: int) -> "Layer":
        """The same layer on an image with about `factor` times the pixels."""
        batch, height, width, channels = self.input
        taller = height if self.one_dimensional else round(height * math.sqrt(factor))
        wider = round(factor * height * width / taller)
        return replace(self, input=(batch, taller, wider, channels))

    def _output_size(self, axis: int) -> int:
        size, stride = self.input[1 + axis], self.strides[axis]
        extent = self.dilations[axis] * (self.kernel[axis] - 1) + 1
        pads = self.pads[axis] + self.pads[axis + 2]
        if self.transposed:
            return (size - 1) * stride - pads + extent + self.output_padding[axis]
        return (size + pads - extent) // stride + 1


def read_layer(entry: dict[str, Any]) -> Layer:
    if unknown := sorted(entry.keys() - KEYS):
        raise ValueError(f"{entry.get('name')}: the benchmark does not take {', '.join(unknown)}")
    if missing := sorted(REQUIRED_KEYS - entry.keys()):
        raise ValueError(f"{entry.get('name')}: {', '.join(missing)} must be given")
    fields = dict(entry)
    lengths = {
        "input": 4,
        "kernel": 2,
        "strides": 2,
        "dilations": 2,
        "output_padding": 2,
        "pads": 4,
    }
    for key in lengths.keys() & entry.keys():
        sizes = entry[key] if isinstance(entry[key], list) else [entry[key]]
        allowed = (4,) if key == "input" else (1, 2, lengths[key])
        if len(sizes) not in allowed or not all(type(size) is int for size in sizes):
            wanted = f"give {key} as {lengths[key]} numbers"
            raise ValueError(f"{entry.get('name')}: {wanted}, not {entry[key]!r}")
        fields[key] = tuple(sizes) * (lengths[key] // len(sizes))
    fields["op"] = str(entry.get("op", "conv")).lower()
    layer = Layer(**fields)
    counts = (*layer.input, *layer.kernel, *layer.strides, *layer.dilations, layer.groups)
    if layer.op not in ("conv", "conv_transpose") or min(counts) < 1 or min(layer.output) < 1:
        raise ValueError(f"{layer.name} is not a valid layer; `convc explain` says why")
    if layer.input[3] % layer.groups or layer.out_channels % layer.groups:
        raise ValueError(f"{layer.name}: groups must divide both channel counts")
    return layer


def find_spec(name: str) -> Path:
    """A path, or the name of one of the benchmark's own spec files."""
    own = {path.stem: path for path in [*suite(), BENCHMARKS / "unseen.json"]}
    if name in own:
        return own[name]
    if Path(name).is_file():
        return Path(name)
    raise BenchError(f"{name} is neither a file nor one of {', '.join(own)}")


def suite() -> list[Path]:
    return sorted((BENCHMARKS / "networks").glob("*.json"))


def read_layers(path: Path) -> list[Layer]:
    string_or_comment = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
    try:
        text = string_or_comment.sub(lambda found: found[1] or "", path.read_text("utf-8-sig"))
        return [read_layer(entry) for entry in json.loads(text)["kernels"]]
    except KeyError as error:
        raise BenchError(f"{path}: {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise BenchError(f"{path}: {error}") from error
