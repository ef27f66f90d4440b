"""A model in 8 bits, as ONNX Runtime's quantizer writes it, and the error that this may have."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..cpu.layers import BenchError
from ..cpu.workload import Array
from .workload import Workload, worst_error

KINDS = ("qdq", "qdq-per-channel", "qoperator", "qoperator-per-channel")
CALIBRATION_RUNS = 4
LEAST_OPSET = 13  # the first with a scale for each channel
ALLOWANCE = 1.25  # times ONNX Runtime's own distance from the F32 model


class Samples:
    """Inputs like those that are timed, in the form of a CalibrationDataReader."""

    def __init__(self, work: Workload) -> None:
        random = np.random.default_rng(2)
        self.left = [
            {
                name: random.normal(*work.model.values, array.shape).astype(array.dtype)
                for name, array in work.inputs.items()
            }
            for _ in range(CALIBRATION_RUNS)
        ]

    def get_next(self) -> dict[str, Array] | None:
        return self.left.pop() if self.left else None


def quantize(work: Workload, kind: str) -> Path:
    """Tensors become u8 and weights s8, which is what ONNX Runtime runs fastest on x86."""
    import onnx
    from onnx import version_converter
    from onnxruntime import quantization

    prepared, path = work.fixed.with_name("prepared.onnx"), work.fixed.with_name("quantized.onnx")
    logging.disable(logging.WARNING)
    try:
        model = onnx.load(work.fixed)
        if max(entry.version for entry in model.opset_import) < LEAST_OPSET:
            model = version_converter.convert_version(model, LEAST_OPSET)
        onnx.save(model, prepared)
        quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
        formats = quantization.QuantFormat
        quantization.quantize_static(
            prepared,
            path,
            Samples(work),
            quant_format=formats.QDQ if kind.startswith("qdq") else formats.QOperator,
            per_channel=kind.endswith("per-channel"),
            activation_type=quantization.QuantType.QUInt8,
        )
    except Exception as error:  # its errors have no narrower base
        raise BenchError(f"ONNX Runtime cannot quantize {work.model.path}: {error}") from error
    return path


def own_error(path: Path, inputs: dict[str, Array], expected: Sequence[Array]) -> float:
    """ONNX Runtime's distance from the F32 model, without the products that saturate on AVX2."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.log_severity_level = 3  # errors only
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return worst_error(session.run(None, inputs), expected)
