"""A layer as an ONNX model, for the peers that take models."""

from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from ..contest.workload import Array, aligned_copy
from .workload import LayerWork

OPSETS = {"": 17, "com.microsoft": 1, "com.microsoft.nchwc": 1}
IR_VERSION = 8


def save(
    nodes: Sequence[onnx.NodeProto], source: Array, stored: Sequence[onnx.TensorProto], path: Path
) -> tuple[Path, dict[str, Array]]:
    """Writes a chain of nodes. Returns the file and its inputs."""
    first = helper.make_tensor_value_info(nodes[0].input[0], onnx.TensorProto.FLOAT, source.shape)
    last = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    used = [tensor for tensor in stored if any(tensor.name in node.input for node in nodes)]
    graph = helper.make_graph(nodes, "layer", [first], [last], used)
    opsets = [helper.make_opsetid(*entry) for entry in OPSETS.items()]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), path)
    return path, {first.name: aligned_copy(source)}


def as_model(work: LayerWork, form: str) -> tuple[Path, dict[str, Array]]:
    """The form is "nchw", "1D", or "nhwc", whose transposes a peer can fold into its layout."""
    layer, first = work.layer, int(form == "1D")
    node = helper.make_node(
        "ConvTranspose" if layer.transposed else "Conv",
        ["x", "w", "b"],
        ["y"],
        group=layer.groups,
        kernel_shape=layer.kernel[first:],
        strides=layer.strides[first:],
        dilations=layer.dilations[first:],
        pads=layer.pads[1::2] if first else layer.pads,
        output_padding=layer.output_padding[first:] if layer.transposed else None,
    )
    nodes, source, weights = [node], *(x.transpose(0, 3, 1, 2) for x in (work.input, work.weights))
    if layer.transposed:
        grouped = weights.reshape(layer.groups, -1, *weights.shape[1:]).swapaxes(1, 2)
        weights = grouped.reshape(layer.input[3], -1, *layer.kernel)
    if form == "1D":
        source, weights = source[:, :, 0], weights[:, :, 0]
    elif form == "nhwc":
        before = helper.make_node("Transpose", ["pixels"], ["x"], perm=[0, 3, 1, 2])
        after = helper.make_node("Transpose", ["y"], ["result"], perm=[0, 2, 3, 1])
        nodes, source = [before, node, after], work.input
    stored = [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(work.bias, "b")]
    return save(nodes, source, stored, work.scratch / f"{form}.onnx")
