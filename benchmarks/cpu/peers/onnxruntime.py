"""ONNX Runtime's CPU provider, with input and output bound in advance.

Its optimiser wraps most convolutions in conversions to and from a blocked layout, which cancel
between the layers of a real network. Those nodes run in sessions of their own, untimed.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from ..timing import Call
from ..workload import Array, Workload, aligned_copy

OPSETS = {"": 17, "com.microsoft": 1, "com.microsoft.nchwc": 1}
IR_VERSION = 8


def model_of(
    node: onnx.NodeProto, shape: Sequence[int], constants: Sequence[onnx.TensorProto]
) -> bytes:
    source = helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, shape)
    result = helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, None)
    used = [constant for constant in constants if constant.name in node.input]
    graph = helper.make_graph([node], "layer", [source], [result], used)
    opsets = [helper.make_opsetid(*entry) for entry in OPSETS.items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    return bytes(model.SerializeToString())


def open_session(model: bytes, threads: int, optimized: Path | None = None) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    # Long enough to span the gap between calls, without a long wait before the next library.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "2000")
    options.log_severity_level = 3
    if optimized:
        options.optimized_model_filepath = str(optimized)
    else:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def convert(nodes: Sequence[onnx.NodeProto], array: Array) -> Array:
    for node in nodes:
        session = open_session(model_of(node, array.shape, []), 1)
        (array,) = session.run(None, {node.input[0]: array})
    return array


def plain_graph(work: Workload, as_1d: bool) -> tuple[onnx.NodeProto, list[onnx.TensorProto]]:
    layer, first = work.layer, int(as_1d)
    weights = work.weights.transpose(0, 3, 1, 2)
    node = helper.make_node(
        "ConvTranspose" if layer.transposed else "Conv",
        ["x", "w", "b"],
        ["y"],
        group=layer.groups,
        kernel_shape=layer.kernel[first:],
        strides=layer.strides[first:],
        dilations=layer.dilations[first:],
        pads=layer.pads[1::2] if as_1d else layer.pads,
        output_padding=layer.output_padding[first:] if layer.transposed else None,
    )
    if layer.transposed:
        grouped = weights.reshape(layer.groups, -1, *weights.shape[1:]).swapaxes(1, 2)
        weights = grouped.reshape(layer.input[3], -1, *layer.kernel)
    constants = {"w": weights[:, :, 0] if as_1d else weights, "b": work.bias}
    return node, [numpy_helper.from_array(array, name) for name, array in constants.items()]


class Library:
    def __init__(self, isa: str) -> None:
        self.version = str(ort.__version__)

    def calls(self, work: Workload, threads: int, cleanup: ExitStack) -> Iterator[Call]:
        source = np.ascontiguousarray(work.input.transpose(0, 3, 1, 2))
        node, constants = plain_graph(work, as_1d=False)
        yield prepare("nchw", [node], constants, source, threads)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "optimized.onnx"
            open_session(model_of(node, source.shape, constants), 1, path)
            graph = onnx.load(path).graph
        if len(graph.node) > 1:
            yield prepare("nchwc", list(graph.node), list(graph.initializer), source, threads)
        if work.layer.one_dimensional:
            node, constants = plain_graph(work, as_1d=True)
            yield prepare("1D", [node], constants, source[:, :, 0], threads)


def prepare(
    variant: str,
    nodes: Sequence[onnx.NodeProto],
    constants: Sequence[onnx.TensorProto],
    source: Array,
    threads: int,
) -> Call:
    timed = next(index for index, node in enumerate(nodes) if node.op_type.startswith("Conv"))
    node = nodes[timed]
    source = aligned_copy(convert(nodes[:timed], source))
    session = open_session(model_of(node, source.shape, constants), threads)
    result = aligned_copy(session.run(None, {node.input[0]: source})[0])
    result.fill(0)
    binding = session.io_binding()
    binding.bind_ortvalue_input(node.input[0], ort.OrtValue.ortvalue_from_numpy(source))
    binding.bind_ortvalue_output(node.output[0], ort.OrtValue.ortvalue_from_numpy(result))

    def repeat(count: int) -> None:
        for _ in range(count):
            session.run_with_iobinding(binding)

    def output() -> Array:
        planes = convert(nodes[timed + 1 :], result)
        return (planes[:, :, None] if source.ndim == 3 else planes).transpose(0, 2, 3, 1)

    return Call(variant, repeat, output)
