"""Tiny files with the names, inputs and outputs of those that the manual speaks of."""

import json
import shutil

import numpy as np
import onnx
import tflite_cases
from pages import snippets_of
from PIL import Image
from support import ROOT, floats, model_of
from tflite_files import File


def ones(*shape):
    return np.ones(shape, np.float32)


def spec_of(**kernel):
    layer = {"input": [1, 8, 8, 8], "out_channels": 32, "kernel": 3, "pads": 1}
    return json.dumps({"kernels": [layer | {"algorithm": "direct"} | kernel]})


def first_snippet(page, language):
    return next(s.text for s in snippets_of(ROOT / "docs" / page) if s.language == language)


MODELS = {
    "detector": model_of(
        """(float[1, 3, h, w] image) => (boxes, scores) {
            boxes = Conv <strides = [4, 4]> (image, weights)
            scores = Neg(boxes)
        }""",
        weights=ones(1, 3, 1, 1),
    ),
    "amplifier": model_of("(float[4] sound, float gain) => (y) { y = Mul(sound, gain) }"),
    "speaker": model_of(
        """(int64[n] phonemes) => (sound) {
            length = ReduceSum(phonemes)
            silence = ConstantOfShape(length)
            sound = Softmax(silence)
        }"""
    ),
    "summer": model_of(
        """(float[4] frame, float[4] state) => (y, next) {
            next = Add(frame, state)
            y = Neg(next)
        }"""
    ),
    # Like Piper's, it has a delay, so its second push gives more than its first.
    "decoder": model_of(
        """(float[1, 192, n] frames) => (samples) {
            sums = Conv <pads = [1, 1]> (frames, weights)
            samples = Unsqueeze(sums, axes)
        }""",
        weights=ones(1, 192, 3),
        axes=[1],
    ),
    "upscaler": model_of(
        "(float[1, 1, h, w] x) => (y) { y = ConvTranspose <strides = [2, 2]> (x, weights) }",
        weights=ones(1, 1, 2, 2),
    ),
    "resnet18": model_of(
        """(float[1, 3, 480, 640] image) => (y) {
            node_Conv_291 = Conv <strides = [4, 4]> (image, weights)
            r = Relu(node_Conv_291)
            y = Softmax(r)
        }""",
        weights=ones(2, 3, 1, 1),
    ),
}

ARRAYS = {
    "image": floats(1, 3, 480, 640),
    "sound": floats(4),
    "frames": floats(1, 192, 40),
    "small": floats(1, 1, 20, 30),
    "phone": floats(5),
    "desktop": floats(5),
    "x": floats(1, 8, 8, 8),
    "w": floats(32, 3, 3, 8),
    "b": floats(32),
}

TEXTS = {
    "app.c": first_snippet("models.md", "c"),
    "camera.c": first_snippet("pictures.md", "c"),
    "upscaler.json": first_snippet("spec.md", "jsonc"),
    "small_upscaler.json": spec_of(name="up1", dtype="f16", kernel=1, pads=0, bias=False),
    "net.json": spec_of(name="conv1"),
    "layer.json": spec_of(name="res3b_3x3"),
    "benchmarks/networks/resnet50.json": spec_of(name="res3b_3x3"),
}


def write_stand_ins(folder):
    for name, model in MODELS.items():
        onnx.save(model, folder / f"{name}.onnx")
    (folder / "segmenter.tflite").write_bytes(File(tflite_cases.network).bytes())
    for name, array in ARRAYS.items():
        np.save(folder / f"{name}.npy", array)
    Image.new("RGB", (40, 24), "teal").save(folder / "photo.jpg")
    for name, file in (("inputs", "image.npy"), ("photos", "photo.jpg")):
        (folder / name).mkdir()
        shutil.copy(folder / file, folder / name)
    for name, text in TEXTS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
