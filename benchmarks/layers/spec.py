"""The layers to time, read from spec files, and the specs that convc is given for them."""

import fnmatch
import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..command import ROOT, BenchError

SUITE = sorted((ROOT / "benchmarks/networks").glob("*.json"))

# The benchmark chooses types and layouts itself, and times no fused operation but the bias.
REQUIRED_KEYS = {"name", "input", "out_channels", "kernel"}
KEYS = REQUIRED_KEYS | {"op", "strides", "dilations", "pads", "output_padding", "groups", "repeat"}
LENGTHS = {"input": 4, "kernel": 2, "strides": 2, "dilations": 2, "output_padding": 2, "pads": 4}

Pair = tuple[int, int]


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

    @property
    def weights_scale(self) -> float:
        """Gives 8-bit outputs a standard deviation of about 80 steps."""
        terms = math.prod(self.weights[1:]) / (math.prod(self.strides) if self.transposed else 1)
        input_rms, weights_rms = 147, 73
        return float(np.float32(80 / (input_rms * weights_rms * math.sqrt(terms))))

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


@dataclass(frozen=True)
class Build:
    """What the benchmark adds to each layer's spec."""

    dtype: str = "f32"
    algorithm: str = "auto"
    layout: str = "nhwc"
    run_time_sizes: bool = False

    @property
    def axes(self) -> list[int]:
        """Those of an NHWC tensor, in the order of the layout."""
        return ["nhwc".index(axis) for axis in self.layout]

    def spec(self, layers: Sequence[Layer]) -> str:
        return json.dumps({"name": "network", "kernels": list(map(self._kernel, layers))})

    def _kernel(self, layer: Layer) -> dict[str, Any]:
        sizes = [layer.input[axis] for axis in self.axes]
        entry = asdict(layer) | {"dtype": self.dtype, "algorithm": self.algorithm}
        entry |= {"layout": self.layout, "input": sizes}
        if not layer.transposed:
            del entry["output_padding"]
        if self.run_time_sizes:
            open_sizes = [layer.input[3] if axis == "c" else "?" for axis in self.layout]
            entry |= {"input": open_sizes, "typical": sizes}
        if self.dtype in ("u8", "s8"):
            ends = {"scale": 1, "zero_point": 0 if self.dtype == "u8" else -128}
            weights = {"scale": layer.weights_scale, "zero_point": 0}
            entry["weights_dtype"] = "s8"
            entry["quantization"] = {"input": ends, "weights": weights, "output": ends}
        return entry


def read_layer(entry: dict[str, Any]) -> Layer:
    if unknown := sorted(entry.keys() - KEYS):
        raise ValueError(f"{entry.get('name')}: the benchmark does not take {', '.join(unknown)}")
    if missing := sorted(REQUIRED_KEYS - entry.keys()):
        raise ValueError(f"{entry.get('name')}: {', '.join(missing)} must be given")
    fields = dict(entry)
    for key in LENGTHS.keys() & entry.keys():
        sizes = entry[key] if isinstance(entry[key], list) else [entry[key]]
        allowed = (4,) if key == "input" else (1, 2, LENGTHS[key])
        if len(sizes) not in allowed or not all(type(size) is int for size in sizes):
            wanted = f"give {key} as {LENGTHS[key]} numbers"
            raise ValueError(f"{entry.get('name')}: {wanted}, not {entry[key]!r}")
        fields[key] = tuple(sizes) * (LENGTHS[key] // len(sizes))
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
    own = {path.stem: path for path in [*SUITE, ROOT / "benchmarks/unseen.json"]}
    if name in own:
        return own[name]
    if Path(name).is_file():
        return Path(name)
    raise BenchError(f"{name} is neither a file nor one of {', '.join(own)}")


def read_layers(path: Path) -> list[Layer]:
    string_or_comment = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
    try:
        text = string_or_comment.sub(lambda found: found[1] or "", path.read_text("utf-8-sig"))
        return [read_layer(entry) for entry in json.loads(text)["kernels"]]
    except KeyError as error:
        raise BenchError(f"{path}: {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise BenchError(f"{path}: {error}") from error


def chosen_networks(names: list[str], patterns: list[str]) -> dict[str, tuple[Layer, ...]]:
    paths = list(dict.fromkeys(map(find_spec, names))) or SUITE
    stems = [path.stem for path in paths]
    networks = {
        path.stem if stems.count(path.stem) == 1 else str(path): read_layers(path) for path in paths
    }
    known = [layer.name for layers in networks.values() for layer in layers]
    wanted = set()
    for pattern in patterns:
        if not (matches := fnmatch.filter(known, pattern)):
            raise BenchError(f"no layer matches {pattern}")
        wanted.update(matches)
    kept = {name: [x for x in layers if x.name in wanted] for name, layers in networks.items()}
    return {name: tuple(layers) for name, layers in kept.items() if layers}
