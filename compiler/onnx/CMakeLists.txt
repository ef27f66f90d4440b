convc_component(onnx
  SOURCES convolution_attributes.cpp graph.cpp signatures.cpp tensors.cpp
          # A kernel for each convolution.
          constants.cpp fusion.cpp geometry.cpp importer.cpp known_tensors.cpp quantization.cpp
          shapes.cpp write_model.cpp
          # Whole models.
          builder.cpp flat_graph.cpp half_precision.cpp layers.cpp model_inputs.cpp operator.cpp
          quantized_values.cpp size_folding.cpp size_values.cpp translation.cpp open_sizes.cpp
          whole_model.cpp
          operators/activations.cpp operators/elementwise.cpp operators/indexing.cpp
          operators/integer_products.cpp
          operators/movement.cpp operators/norms.cpp operators/products.cpp operators/quantized.cpp
          operators/reductions.cpp operators/resize.cpp operators/shapes.cpp operators/windows.cpp
  PUBLIC convc_reference
  PRIVATE onnx nlohmann_json::nlohmann_json)
# These run once for each node, and their tables of lambdas are slow to optimise.
target_compile_options(convc_onnx PRIVATE -O0)
