convc_component(onnx OPTIMISE 0
  SOURCES import.cpp reader.cpp tensors.cpp writer.cpp
  PUBLIC convc_operators
  PRIVATE convc_tflite onnx)
