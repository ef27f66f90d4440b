convc_component(operators
  SOURCES builder.cpp convolution_attributes.cpp convolutions.cpp element_types.cpp
          given_values.cpp operator.cpp parts.cpp quantized_values.cpp signatures.cpp
          size_folding.cpp size_values.cpp source_model.cpp translation.cpp
          layers/fusion.cpp layers/picking.cpp layers/quantization.cpp layers/stated_sizes.cpp
          layers/write_layers.cpp
          lowerings/activations.cpp lowerings/elementwise.cpp lowerings/indexing.cpp
          lowerings/integer_products.cpp lowerings/movement.cpp lowerings/norms.cpp
          lowerings/products.cpp lowerings/quantized.cpp lowerings/reductions.cpp
          lowerings/resize.cpp lowerings/shapes.cpp lowerings/windows.cpp
          model/half_precision.cpp model/multiply_adds.cpp model/open_sizes.cpp model/ports.cpp
          model/refusal.cpp model/summary.cpp model/whole_model.cpp
  PUBLIC convc_reference
  PRIVATE nlohmann_json::nlohmann_json)
# These run once for each node, and their tables of lambdas are slow to optimise.
target_compile_options(convc_operators PRIVATE -O0)
# Most of these files are shorter than the headers that they all read.
target_precompile_headers(convc_operators PRIVATE
  <fmt/format.h> <fmt/ranges.h> "${CMAKE_CURRENT_SOURCE_DIR}/operator.h")
