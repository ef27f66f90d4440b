convc_component(onnx
  SOURCES import.cpp reader.cpp tensors.cpp
  PUBLIC convc_operators
  PRIVATE onnx)
# The time goes into protobuf's library, and its headers are slow to optimise.
target_compile_options(convc_onnx PRIVATE -O0)
