"""cuDNN and whole models through PyTorch, which also gives the float64 answers for the checks."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from ..command import BenchError
from ..contest.timing import Call, looped
from ..contest.workload import Array
from ..layers.spec import Layer
from .workload import ENDS, DeviceLayer, DeviceModel

LAYERS_PER_GRAPH = 4
LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}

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


def version() -> str:
    return f"cuDNN {torch.backends.cudnn.version()} in PyTorch {torch.__version__}"


def convolution(layer: Layer, operands: Iterable[Array], layout: str) -> Callable[[], Any]:
    image, weights = (torch.from_numpy(each).cuda().permute(0, 3, 1, 2) for each in operands)
    options = {"stride": layer.strides, "dilation": layer.dilations, "groups": layer.groups}
    # cuDNN pads both ends alike. The rest is padded beforehand or cut afterwards, outside its time.
    top, left, bottom, right = layer.pads
    options["padding"] = both = (max(min(top, bottom), 0), max(min(left, right), 0))
    rest = [left - both[1], right - both[1], top - both[0], bottom - both[0]]
    if not layer.transposed:
        image = functional.pad(image, rest)
    if layer.transposed:
        weights = weights.unflatten(0, (layer.groups, -1)).transpose(1, 2).flatten(0, 1)
        options["output_padding"] = layer.output_padding
    function = functional.conv_transpose2d if layer.transposed else functional.conv2d
    image, weights = (each.contiguous(memory_format=LAYOUTS[layout]) for each in (image, weights))
    _, height, width, _ = layer.output
    x, y = (rest[0], rest[2]) if layer.transposed else (0, 0)
    return lambda: function(image, weights, **options)[:, :, y : y + height, x : x + width]


def on_device(array: Array, dtype: Any) -> Any:  # noqa: ANN401
    if array.dtype.kind != "f" or array.ndim == 0:
        return array.tolist()
    tensor = torch.tensor(array, dtype=dtype, device="cuda")
    return tensor.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else tensor


def forward(path: Path, image: Array, dtype: Any) -> Callable[[], Any]:  # noqa: ANN401
    """An ONNX graph as PyTorch calls, so that both sides have one model with its norms folded."""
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
        return [values[output.name] for output in graph.output]

    return run


def replayed(run: Callable[[], Any], fetch: Callable[[Any], list[Array]], runs: int) -> Call:
    """From a CUDA graph, so that none of PyTorch's own overhead is timed."""
    torch.backends.cudnn.benchmark = True
    run()  # cuDNN's search of its algorithms cannot be part of a graph
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(runs):
            result = run()
    # The graph does not keep its operands alive, but `run` does.
    repeat = looped(lambda: (graph.replay(), run), torch.cuda.synchronize)
    return Call(repeat, lambda: fetch(result), runs=runs)


def flattened(tensors: Iterable[Any]) -> list[Array]:
    return [tensor.cpu().numpy().ravel() for tensor in tensors]


def exact_layer(work: DeviceLayer) -> list[Array]:
    torch.backends.cudnn.benchmark = False
    wide = (work.input[ENDS].astype(float), work.weights.astype(float))
    return [convolution(work.layer, wide, "nchw")().cpu().numpy()]


def exact_model(work: DeviceModel) -> list[Array]:
    torch.backends.cudnn.benchmark = False
    return flattened(forward(work.path, work.input, torch.float64)())


def layer_calls(work: DeviceLayer, *, tf32: bool) -> Iterator[Call]:
    for layout in LAYOUTS:
        torch.backends.cudnn.allow_tf32 = tf32
        run = convolution(work.layer, (work.input, work.weights), layout)
        call = replayed(run, lambda result: [result[ENDS].cpu().numpy()], LAYERS_PER_GRAPH)
        call.variant = layout
        yield call


def model_call(work: DeviceModel) -> Call:
    torch.backends.cudnn.allow_tf32 = True
    dtype = torch.float16 if work.dtype == "f16" else torch.float32
    return replayed(forward(work.path, work.input, dtype), flattened, 1)
