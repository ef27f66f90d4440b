"""The data of layers and models on a GPU. Their right answers come from PyTorch, in float64."""

from pathlib import Path

import numpy as np

from ..contest.workload import Workload
from ..layers.spec import Layer

# Relative L2 errors. Peers only have to show that they computed the right thing.
LAYER_BOUNDS, LAYER_PEER_BOUND = {"f32": 2e-5, "tf32": 1e-3, "f16": 5e-4}, 1e-2
MODEL_BOUNDS, MODEL_PEER_BOUND = {"f32": 1e-4, "tf32": 1e-2, "f16": 1e-2}, 3e-2
# The batch items of a layer that are checked.
ENDS = [0, -1]


class DeviceLayer(Workload):
    """NHWC input and OHWI weights."""

    def __init__(self, layer: Layer, dtype: str) -> None:
        super().__init__(layer.name, LAYER_BOUNDS[dtype], LAYER_PEER_BOUND)
        self.layer, self.shape = layer, layer.input
        self.repeat, self.flops = layer.repeat, layer.flops
        random, stored = np.random.default_rng(1), np.float16 if dtype == "f16" else np.float32
        # A prime number of values, repeated, is much quicker to make than a large batch.
        values = (random.random(1_000_003, np.float32) - 0.5).astype(stored)
        self.input = np.resize(values, layer.input)
        weights = random.random(layer.weights, np.float32) - 0.5
        self.weights = (weights / np.sqrt(np.prod(layer.weights[1:]))).astype(stored)


class DeviceModel(Workload):
    """With one input. That and the outputs are F32, whatever the model computes in."""

    def __init__(self, path: Path, dtype: str, shape: list[int]) -> None:
        super().__init__(path.stem, MODEL_BOUNDS[dtype], MODEL_PEER_BOUND)
        self.path, self.dtype = path, dtype
        self.input = np.random.default_rng(1).random(shape, np.float32)
