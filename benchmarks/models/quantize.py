"""A model in 8 bits, as ONNX Runtime's quantizer writes it, and the error that this may have."""

import logging
import math

import numpy as np

from ..command import BenchError
from ..contest.workload import Array
from .workload import ModelWork

KINDS = ("qdq", "qdq-per-channel", "qoperator", "qoperator-per-channel")
CALIBRATION_RUNS = 4
LEAST_OPSET = 13  # the first with a scale for each channel
ALLOWANCE = 1.25  # times ONNX Runtime's own distance from the F32 model


class Samples:
    """Inputs like those that are timed, in the form of a CalibrationDataReader."""

    def __init__(self, work: ModelWork) -> None:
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


def quantize(work: ModelWork, kind: str) -> float:
    """Makes the workload 8-bit, with its F32 answer still expected. Returns ONNX Runtime's error.

    Tensors become u8 and weights s8, which is what ONNX Runtime runs fastest on x86.
    """
    import onnx
    from onnx import version_converter
    from onnxruntime import quantization

    from ..cpu.libraries import answer, onnxruntime

    prepared, path = work.scratch / "prepared.onnx", work.scratch / "quantized.onnx"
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
        raise BenchError(f"ONNX Runtime cannot quantize {work.path}: {error}") from error
    # Its products would otherwise saturate on AVX2.
    exact = onnxruntime.Session(path, 1, ("session.x64quantprecision", "1"))
    own_error = work.error(answer(exact, work.inputs))
    work.note("Error of the 8-bit model", "ONNX Runtime, not saturating", own_error)
    work.path = work.fixed = path
    work.quantized, work.bound, work.peer_bound = True, ALLOWANCE * own_error, math.inf
    return own_error
