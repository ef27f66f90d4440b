"""An ONNX graph as PyTorch calls, so that both sides have one model with its norms folded."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from ..cpu.layers import BenchError
from ..cpu.workload import Array
from .contender import Contender

# Each takes the node's attributes and its inputs. Activations work in place, as torchvision's do.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda _, a, b: a + b,
    "Clip": lambda _, x, low, high: x.clamp_(low, high),
    "Conv": lambda at, *operands: functional.conv2d(
        *operands,
        stride=at.get("strides", 1),
        padding=at.get("pads", [0, 0])[:2],
        dilation=at.get("dilations", 1),
        groups=at.get("group", 1),
    ),
    "DepthToSpace": lambda at, x: functional.pixel_shuffle(x, at["blocksize"]),
    "Flatten": lambda _, x: x.flatten(1),
    "Gemm": lambda at, x, w, b: functional.linear(x, w if at.get("transB") else w.T, b),
    "GlobalAveragePool": lambda _, x: functional.adaptive_avg_pool2d(x, 1),
    "Identity": lambda _, x: x,
    "MaxPool": lambda at, x: functional.max_pool2d(
        x, at["kernel_shape"], at["strides"], at["pads"][:2]
    ),
    "ReduceMean": lambda at, x, axes=None: x.mean(
        axes or at["axes"], keepdim=bool(at.get("keepdims", 1))
    ),
    "Relu": lambda _, x: x.relu_(),
    # An exporter may have fixed the batch.
    "Reshape": lambda _, x, shape: x.reshape(len(x), *shape[1:]),
    "Transpose": lambda at, x: x.permute(at["perm"]),
}


def on_device(array: Array, dtype: Any) -> Any:  # noqa: ANN401
    if array.dtype.kind != "f" or array.ndim == 0:
        return array.tolist()
    tensor = torch.tensor(array, dtype=dtype, device="cuda")
    return tensor.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else tensor


def forward(path: Path, image: Array, dtype: Any) -> Callable[[], Any]:  # noqa: ANN401
    graph = onnx.load(path).graph
    given = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    nodes = []
    for node in graph.node:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "Constant":
            given[node.output[0]] = numpy_helper.to_array(attributes["value"])
        elif node.op_type in OPERATORS:
            nodes.append((node, attributes))
        else:
            raise BenchError(f"{path}: the PyTorch side has no {node.op_type}")
    given[next(each.name for each in graph.input if each.name not in given)] = image
    constants = {name: on_device(array, dtype) for name, array in given.items()}

    def run() -> Any:  # noqa: ANN401
        values = dict(constants)
        for node, attributes in nodes:
            inputs = (values[name] for name in node.input)
            values[node.output[0]] = OPERATORS[node.op_type](attributes, *inputs)
        return values[graph.output[0].name]

    return run


def exact_output(path: Path, image: Array) -> Array:
    torch.backends.cudnn.benchmark = False
    output: Array = forward(path, image, torch.float64)().cpu().numpy()
    return output


def torch_contender(path: Path, image: Array, dtype: str) -> Contender:
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = True
    run = forward(path, image, torch.float16 if dtype == "f16" else torch.float32)
    run()  # cuDNN's search of its algorithms cannot be part of a graph
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run()
    # The graph does not keep its operands alive, but `run` does.
    return Contender(
        lambda: (graph.replay(), run), torch.cuda.synchronize, lambda: result.cpu().numpy()
    )
