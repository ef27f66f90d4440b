"""Writes a noise gate as a GRU of two units. Its weights are set by formula, not trained.

One unit follows the sound's level, and the other moves the gain. Needs numpy and onnx.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

SAMPLE_RATE = 48000
FRAME = 32
THRESHOLD = 0.03  # of the samples' mean magnitude
STEEPNESS = 200

# The GRU takes one step for each frame, and the transposed convolution ramps between its gains.
GRAPH = f"""<ir_version: 8, opset_import: ["": 17]>
gate (float[1, 1, time] noisy) => (float[1, 1, time] gated) {{
    magnitudes = Abs (noisy)
    levels = Conv <strides = [{FRAME}]> (magnitudes, mean)
    steps = Transpose <perm = [2, 0, 1]> (levels)
    states = GRU <hidden_size = 2> (steps, input_weights, state_weights, biases)
    direction = Constant <value_ints = [1]> ()
    forward = Squeeze (states, direction)
    units = Transpose <perm = [1, 2, 0]> (forward)
    positive = Relu (units)
    gains = ConvTranspose <strides = [{FRAME}], pads = [0, {FRAME}]> (positive, ramps)
    gated = Mul (noisy, gains)
}}"""

UPDATE, RESET, CANDIDATE = range(3)
LEVEL, GAIN = range(2)


def update_bias(seconds: float) -> float:
    """The bias at which a unit forgets with this time constant."""
    kept = math.exp(-FRAME / SAMPLE_RATE / seconds)
    return math.log(kept / (1 - kept))


def make_model() -> onnx.ModelProto:
    inputs, states, biases = np.zeros((3, 2)), np.zeros((3, 2, 2)), np.zeros((2, 3, 2))
    biases[0, RESET] = 20  # never

    # The level forgets faster the more a frame exceeds it, so it rises at once and falls slowly.
    inputs[CANDIDATE, LEVEL] = 1
    biases[0, UPDATE, LEVEL] = update_bias(0.02)
    inputs[UPDATE, LEVEL], states[UPDATE, LEVEL, LEVEL] = -5, 5

    # The gain heads for 1 above the threshold, and for -1 below it.
    states[CANDIDATE, GAIN, LEVEL] = STEEPNESS
    biases[0, CANDIDATE, GAIN] = -STEEPNESS * THRESHOLD
    biases[0, UPDATE, GAIN] = update_bias(0.003)

    ramps = np.zeros((2, 1, 2 * FRAME))
    ramps[GAIN] = np.bartlett(2 * FRAME + 1)[1:]
    weights = {
        "mean": np.full((1, 1, FRAME), 1 / FRAME),
        "input_weights": inputs.reshape(1, 6, 1),
        "state_weights": states.reshape(1, 6, 2),
        "biases": biases.reshape(1, 12),
        "ramps": ramps,
    }
    model = parser.parse_model(GRAPH)
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return model


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("output", type=Path, help="the .onnx file to write")
    onnx.save(make_model(), arguments.parse_args().output)


if __name__ == "__main__":
    main()
