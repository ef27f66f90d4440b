"""Writes tiny models with the inputs and outputs of those that two examples download."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

HEAD = '<ir_version: 8, opset_import: ["": 17]> stand_in '

# The brightest channel wins.
CLASSIFIER = """(uint8[8, 8, 3] pixels) => (float[3] probabilities) {
    floats = Cast <to = 1> (pixels)
    means = ReduceMean <axes = [0, 1], keepdims = 0> (floats)
    probabilities = Softmax (means)
}"""

# Each of three phonemes has a duration in frames and a level, and a frame becomes 21 samples.
# The output has four axes, as Piper's has.
VOICE = """(int64[batch, n] input, int64[batch] input_lengths, float[3] scales)
        => (float[batch, 1, 1, m] output) {
    durations = Constant <value_floats = [50.0, 200.0, 400.0]> ()
    levels = Constant <value_floats = [-0.25, 0.25, 0.5]> ()
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    phonemes = Gather (input, zero)
    usual = Gather (durations, phonemes)
    slowness = Gather (scales, one)
    scaled = Mul (usual, slowness)
    frames = Cast <to = 7> (scaled)
    ends = CumSum (frames, zero)
    count = Gather (input_lengths, zero)
    last = Sub (count, one)
    length = Gather (ends, last)
    times = Range (zero, length, one)
    axes = Constant <value_ints = [1]> ()
    column = Unsqueeze (times, axes)
    sounding = Less (column, ends)
    flags = Cast <to = 1> (sounding)
    positions = ArgMax <axis = 1, keepdims = 0> (flags)
    spoken = Gather (phonemes, positions)
    row = Gather (levels, spoken)
    shape = Constant <value_ints = [1, 192, 1]> ()
    "/Mul_7_output_0" = Expand (row, shape)
    samples = ConvTranspose <strides = [21]> ("/Mul_7_output_0", weights)
    output = Unsqueeze (samples, axes)
}"""

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
onnx.save(parser.parse_model(HEAD + CLASSIFIER), folder / "classifier.onnx")
(folder / "labels.txt").write_text("red\r\ngreen\r\nblue\r\n")
voice = parser.parse_model(HEAD + VOICE)
voice.graph.initializer.append(
    numpy_helper.from_array(np.full((192, 1, 21), 1 / 192, np.float32), "weights")
)
onnx.save(voice, folder / "voice.onnx")
