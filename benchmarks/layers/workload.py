"""A layer's random data, and the check of an answer against double precision."""

import math
from collections.abc import Sequence

import numpy as np

from ..contest.workload import Array, Workload
from .spec import Layer

SAMPLED_PIXELS = 64
# Largest error over largest output for floats (convc's loosest bounds); steps for 8-bit, where
# libraries round differently.
TOLERANCE = {"f32": 1e-4, "f16": 1e-3, "u8": 1.0, "s8": 1.0}


def flip_sign(array: Array) -> Array:
    """u8 to s8 or back: the same real values, with the zero point moved by 128."""
    flipped: Array = array.view(np.uint8) ^ np.uint8(128)
    return flipped.view(np.int8 if array.dtype == np.uint8 else np.uint8)


class LayerWork(Workload):
    """NHWC input, OHWI weights and bias.

    8-bit data is that of a layer between two ReLUs: u8 input and output with zero point 0 (or s8
    with -128), symmetric s8 weights, and an input scale and output scale of 1.
    """

    def __init__(self, layer: Layer, dtype: str, network: tuple[Layer, ...] = ()) -> None:
        super().__init__(layer.name, TOLERANCE[dtype])
        self.layer, self.dtype, self.network = layer, dtype, network
        self.shape, self.repeat, self.flops = layer.input, layer.repeat, layer.flops
        self.quantized = dtype in ("u8", "s8")
        random = np.random.default_rng(0)
        self.input: Array
        self.weights: Array
        self.bias: Array
        if self.quantized:
            self.input = random.integers(0, 256, layer.input, np.uint8)
            self.weights = random.integers(-127, 128, layer.weights, np.int8)
            self.bias = random.integers(-5000, 5000, layer.out_channels, np.int32)
        else:
            stored = np.float16 if dtype == "f16" else np.float32
            self.input, self.weights, self.bias = (
                (2 * random.random(shape, np.float32) - 1).astype(stored, copy=False)
                for shape in (layer.input, layer.weights, (layer.out_channels,))
            )
        self._pixels = random.integers(0, layer.output[:3], (SAMPLED_PIXELS, 3))
        corners = [(0, 0, 0), (0, 0, 1), (1, 1, 0), (1, 1, 1)]
        self._pixels[:4] = np.array(corners) * (np.array(layer.output[:3]) - 1)
        self._expected = self._sampled_sums()
        if self.quantized:
            self._expected = np.clip(np.rint(self._expected * layer.weights_scale), 0, 255)

    def error(self, outputs: Sequence[Array]) -> float:
        (planes,) = outputs
        output = (planes[:, :, None] if planes.ndim == 3 else planes).transpose(0, 2, 3, 1)
        if output.shape != self.layer.output or not np.isfinite(output).all():
            return math.inf
        sample = output[tuple(self._pixels.T)]
        if sample.dtype == np.int8:
            sample = flip_sign(sample)
        largest = float(np.abs(sample - self._expected).max())
        return largest if self.quantized else largest / float(np.abs(self._expected).max())

    def _sampled_sums(self) -> Array:
        layer = self.layer
        rows, in_rows = self._taps(0)
        columns, in_columns = self._taps(1)
        patches = self.input[self._pixels[:, 0, None, None], rows[:, :, None], columns[:, None, :]]
        patches = patches * (in_rows[:, :, None] & in_columns[:, None, :])[..., None]
        patches = patches.reshape(SAMPLED_PIXELS, -1, layer.groups, layer.weights[3])
        left = patches.transpose(2, 0, 1, 3).reshape(layer.groups, SAMPLED_PIXELS, -1)
        right = self.weights.reshape(layer.groups, layer.out_channels // layer.groups, -1)
        sums = left.astype(np.float64) @ right.astype(np.float64).transpose(0, 2, 1)
        return np.asarray(sums.transpose(1, 0, 2).reshape(SAMPLED_PIXELS, -1) + self.bias)

    def _taps(self, axis: int) -> tuple[Array, Array]:
        """For each sampled pixel and tap: the input position, and whether there is one."""
        layer = self.layer
        outputs = self._pixels[:, 1 + axis, None]
        reach = np.arange(layer.kernel[axis]) * layer.dilations[axis] - layer.pads[axis]
        if layer.transposed:
            position, phase = np.divmod(outputs - reach, layer.strides[axis])
        else:
            position, phase = outputs * layer.strides[axis] + reach, np.zeros_like(outputs)
        inside = (phase == 0) & (position >= 0) & (position < layer.input[1 + axis])
        return position * inside, inside
