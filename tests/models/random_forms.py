"""A random graph as users might ship it: in F16 or 8 bits, in parts, and with other flags."""

import logging
import random
import re

import onnx
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

TYPES = ["f32", "f16", "qdq", "qdq", "qoperator", "dynamic"]
FLAGS = ["--pack build", "--dense", "--no-bands", "--layout nhwc"]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.left = [{"x": x}]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantized(model, x, kind, choose, folder):
    """What ONNX Runtime's quantizer makes of the model."""
    logging.disable(logging.WARNING)
    source, result = folder / "float.onnx", folder / "bytes.onnx"
    onnx.save(model, source)
    weights = choose([QuantType.QInt8, QuantType.QUInt8])
    if kind == "dynamic":
        quantization.quantize_dynamic(source, result, weight_type=weights)
    else:
        quantization.quantize_static(
            source,
            result,
            Calibration(x),
            quant_format=QuantFormat.QDQ if kind == "qdq" else QuantFormat.QOperator,
            per_channel=choose([False, True]),
            activation_type=choose([weights, QuantType.QUInt8]),
            weight_type=weights,
        )
    return onnx.load(result)


def flags_for_parts(work, model, graph, chance, flags):
    """Tiles near the least limit, or a stream if the model is local."""
    if chance.random() < 0.25:
        least = re.search(r"(\d+) would do", work.refusal(model, *flags, "--max-workspace", 1))[1]
        # Other targets need more or less.
        return ["--max-workspace", int(least) * (2 if "--reproducible" in flags else 1)]
    if graph.spatial > 1 or graph.is_dynamic or "nhwc" in flags or "opencl" in flags:
        return []
    try:
        work.convc("explain", model, *flags, "--stream")
    except AssertionError as error:
        if re.search("not local|runs backwards|the data decides when it ends", str(error)):
            return []
        raise
    return ["--stream", "--chunk", chance.choice([1, 7, 50])]


def random_form(work, seed, graph, flags):
    """The model, its inputs and its flags."""
    model, x, chance = graph.model(), graph.input(), random.Random(seed)
    kind = chance.choice(TYPES)
    flags = flags + [word for flag in FLAGS if chance.random() < 0.2 for word in flag.split()]
    if kind == "f16":
        flags += ["--dtype", "f16", "--precision", chance.choice(["accurate", "fast"])]
    elif kind != "f32":
        model = quantized(model, x, kind, chance.choice, work.path)
    parts = flags_for_parts(work, model, graph, chance, flags)
    # The limit was named for the typical sizes, and only convc knows which axes nhwc moves.
    inputs = {} if "--max-workspace" in parts or "nhwc" in flags else {"x": x}
    return model, inputs, [*flags, *parts]
