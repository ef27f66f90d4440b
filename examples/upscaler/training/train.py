"""Trains enlarger.onnx on generated pictures. Needs numpy, onnx, pillow and torch."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from dead_leaves import SIZE, picture
from numpy.typing import NDArray
from onnx.helper import make_node, make_tensor_value_info
from PIL import Image

FACTOR = 3
CHANNELS = (3, 32, 32, 32, 32, 32, 3 * FACTOR**2)
BATCH, PATCH = 64, 48
SHRINKERS = (Image.Resampling.BICUBIC, Image.Resampling.BICUBIC, Image.Resampling.BOX)


def small_and_large(seed: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    large = picture(seed)
    small = large.resize((SIZE // FACTOR, SIZE // FACTOR), SHRINKERS[seed % len(SHRINKERS)])
    return np.asarray(small), np.asarray(large)


def new_layers() -> torch.nn.ModuleDict:
    """`smooth` interpolates, starting from the nearest pixel. The others add the detail."""
    sizes = {f"detail{index}": pair for index, pair in enumerate(pairwise(CHANNELS))}
    sizes["smooth"] = (CHANNELS[0], CHANNELS[-1])
    layers = {name: torch.nn.Conv2d(*pair, 3, padding=1) for name, pair in sizes.items()}
    for layer in layers.values():
        torch.nn.init.kaiming_normal_(layer.weight)
        torch.nn.init.zeros_(layer.bias)
    *_, last, smooth = layers.values()
    torch.nn.init.zeros_(last.weight)
    torch.nn.init.zeros_(smooth.weight)
    smooth.weight.data[:, :, 1, 1] = torch.eye(3).repeat_interleave(FACTOR**2, 0)
    return torch.nn.ModuleDict(layers)


def enlarge(layers: torch.nn.ModuleDict, small: torch.Tensor) -> torch.Tensor:
    *hidden, last, smooth = layers.values()
    x = small - 0.5
    for layer in hidden:
        x = layer(x).relu()
    return torch.pixel_shuffle(last(x) + smooth(small), FACTOR)


def as_onnx(layers: torch.nn.ModuleDict) -> onnx.ModelProto:
    """The graph of `enlarge`, with its result held between 0 and 1."""

    def convolve(name: str, source: str) -> onnx.NodeProto:
        inputs = [source, f"{name}.weight", f"{name}.bias"]
        return make_node("Conv", inputs, [name], name, kernel_shape=[3, 3], pads=[1] * 4)

    *hidden, last, smooth = layers
    nodes = [make_node("Sub", ["small", "half"], ["centred"])]
    for name in hidden:
        nodes += [convolve(name, nodes[-1].output[0]), make_node("Relu", [name], [f"{name}.relu"])]
    nodes += [
        convolve(last, nodes[-1].output[0]),
        convolve(smooth, "small"),
        make_node("Add", [last, smooth], ["phases"]),
        make_node("Clip", ["phases", "zero", "one"], ["clipped"]),
        make_node("DepthToSpace", ["clipped"], ["large"], blocksize=FACTOR, mode="CRD"),
    ]
    constants = {name: value.cpu().numpy() for name, value in layers.state_dict().items()}
    constants |= {name: np.float32(x) for name, x in {"zero": 0, "half": 0.5, "one": 1}.items()}
    graph = onnx.helper.make_graph(
        nodes,
        "enlarger",
        [make_tensor_value_info("small", onnx.TensorProto.FLOAT, [1, 3, "height", "width"])],
        [make_tensor_value_info("large", onnx.TensorProto.FLOAT, [1, 3, None, None])],
        [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()],
    )
    opset = onnx.helper.make_opsetid("", 17)
    return onnx.helper.make_model(graph, ir_version=8, opset_imports=[opset])


def train(pictures: int, steps: int) -> torch.nn.ModuleDict:
    with ProcessPoolExecutor() as pool:
        pairs = list(pool.map(small_and_large, range(pictures)))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    small, large = (
        torch.from_numpy(np.stack(side)).to(device).permute(0, 3, 1, 2)
        for side in zip(*pairs, strict=True)
    )
    torch.manual_seed(1)
    torch.backends.cudnn.deterministic = True
    layers = new_layers().to(device)
    optimizer = torch.optim.Adam(layers.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, steps, pct_start=0.05)
    for step in range(steps):
        chosen = torch.randint(pictures, (BATCH,), device=device)
        top, left = torch.randint(SIZE // FACTOR - PATCH + 1, (2,)).tolist()
        x, y = (
            side[..., n * top : n * (top + PATCH), n * left : n * (left + PATCH)][chosen] / 255
            for side, n in ((small, 1), (large, FACTOR))
        )
        # The mean of the patches' PSNR, so that smooth pictures count as much as busy ones.
        loss = 10 * ((enlarge(layers, x) - y).square().mean((1, 2, 3)) + 1e-5).log10().mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(layers.parameters(), 1)
        optimizer.step()
        schedule.step()
        if step % 2000 == 0:
            print(f"step {step}: {-loss.item():.2f} dB", flush=True)
    return layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the ONNX file to write")
    parser.add_argument("--pictures", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=40_000)
    options = parser.parse_args()
    onnx.save(as_onnx(train(options.pictures, options.steps)), options.model)


if __name__ == "__main__":
    main()
