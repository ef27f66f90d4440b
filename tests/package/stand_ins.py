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

# Each frame becomes 21 samples of its channels' mean. The output has four axes, as Piper's has.
VOICE = """(float[1, 192, n] noise) => (float[1, 1, 1, m] output) {
    "/Mul_7_output_0" = RandomNormalLike (noise)
    samples = ConvTranspose <strides = [21]> ("/Mul_7_output_0", weights)
    axes = Constant <value_ints = [1]> ()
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
np.full((192, 1050), 0.5, np.float32).tofile(folder / "latents.f32")
