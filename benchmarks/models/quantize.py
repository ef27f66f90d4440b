"""A model in 8 bits, as ONNX Runtime's quantizer writes it, and the error that this may have."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..command import BenchError
from ..contest.workload import Array
from .workload import ModelWork

KINDS = ("qdq", "qdq-per-channel", "qoperator", "qoperator-per-channel")
CALIBRATION_RUNS = 4
LEAST_OPSET = 13  # the first with a scale for each channel
ALLOWANCE = 1.25  # times ONNX Runtime's own distance from the F32 model


class Samples:
    """Inputs in the form of a CalibrationDataReader."""

    def __init__(self, inputs: Sequence[dict[str, Array]]) -> None:
        self.left = list(inputs)

    def get_next(self) -> dict[str, Array] | None:
        return self.left.pop() if self.left else None


def quantize_in_onnxruntime(
    source: Path, inputs: Sequence[dict[str, Array]], kind: str, folder: Path
) -> Path:
    """Tensors become u8 and weights s8, which is what ONNX Runtime runs fastest on x86."""
    import onnx
    from onnx import version_converter
    from onnxruntime import quantization

    prepared, path = folder / "prepared.onnx", folder / "quantized.onnx"
    logging.disable(logging.WARNING)
    try:
        model = onnx.load(source)
        if max(entry.version for entry in model.opset_import) < LEAST_OPSET:
            model = version_converter.convert_version(model, LEAST_OPSET)
        onnx.save(model, prepared)
        quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
        formats = quantization.QuantFormat
        quantization.quantize_static(
            prepared,
            path,
            Samples(inputs),
            quant_format=formats.QDQ if kind.startswith("qdq") else formats.QOperator,
            per_channel=kind.endswith("per-channel"),
            activation_type=quantization.QuantType.QUInt8,
        )
    except Exception as error:  # its errors have no narrower base
        raise BenchError(f"ONNX Runtime cannot quantize {source}: {error}") from error
    return path


def quantize(work: ModelWork, kind: str) -> float:
    """Makes the workload 8-bit, with the F32 answer expected. Returns ONNX Runtime's error."""
    from ..cpu.libraries import answer, onnxruntime

    random = np.random.default_rng(2)
    like_the_timed = [
        {
            name: random.normal(*work.model.values, array.shape).astype(array.dtype)
            for name, array in work.inputs.items()
        }
        for _ in range(CALIBRATION_RUNS)
    ]
    path = quantize_in_onnxruntime(work.fixed, like_the_timed, kind, work.scratch)
    # Its products would otherwise saturate on AVX2.
    exact = onnxruntime.Session(path, 1, ("session.x64quantprecision", "1"))
    own_error = work.error(answer(exact, work.inputs))
    work.note("Error of the 8-bit model", "ONNX Runtime, not saturating", own_error)
    work.path = work.fixed = path
    work.quantized, work.bound, work.peer_bound = True, ALLOWANCE * own_error, math.inf
    return own_error
