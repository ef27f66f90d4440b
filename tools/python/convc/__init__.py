"""Compiles an ONNX model into a function on NumPy arrays.

model = convc.compile("detector.onnx", threads=2)
boxes, scores = model(image)
model.save("out", target="arm", system="android")
"""

from convc._library import Port
from convc._model import Model, compile
from convc._tool import Error, InputError, cmake_prefix

__all__ = ["Error", "InputError", "Model", "Port", "cmake_prefix", "compile"]
