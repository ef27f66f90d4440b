"""cuDNN through PyTorch, which also gives the float64 answers that all are checked against."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from ..cpu.workload import Array
from .contender import ENDS, Contender, Operands

# Runs are replayed from a CUDA graph, so that none of PyTorch's own overhead is timed.
RUNS_PER_GRAPH = 4
LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}


def version() -> str:
    return f"cuDNN {torch.backends.cudnn.version()} in PyTorch {torch.__version__}"


def convolution(operands: Operands, layout: str) -> Callable[[], Any]:
    layer = operands.layer
    image = torch.from_numpy(operands.input).cuda().permute(0, 3, 1, 2)
    weights = torch.from_numpy(operands.weights).cuda().permute(0, 3, 1, 2)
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


def to_nhwc(tensor: Any) -> Array:  # noqa: ANN401
    array: Array = tensor.permute(0, 2, 3, 1).cpu().numpy()
    return array


def exact_result(operands: Operands) -> Array:
    torch.backends.cudnn.benchmark = False
    wide = Operands(
        operands.layer, operands.input[ENDS].astype(float), operands.weights.astype(float)
    )
    return to_nhwc(convolution(wide, "nchw")())


def cudnn_contender(operands: Operands, layout: str, *, tf32: bool) -> Contender:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = tf32
    run = convolution(operands, layout)
    run()  # cuDNN's search of its algorithms cannot be part of a graph
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(RUNS_PER_GRAPH):
            result = run()
    # The graph does not keep its operands alive, but `run` does.
    return Contender(
        lambda: (graph.replay(), run),
        torch.cuda.synchronize,
        lambda: to_nhwc(result[ENDS]),
        RUNS_PER_GRAPH,
    )
