convc_component(onnx
  SOURCES constants.cpp fusion.cpp geometry.cpp graph.cpp importer.cpp quantization.cpp shapes.cpp
          tensors.cpp write_model.cpp
  PUBLIC convc_layer
  PRIVATE onnx nlohmann_json::nlohmann_json)
