convc_component(layer
  SOURCES array.cpp byte_products.cpp names.cpp npy.cpp plan.cpp problem.cpp read_problem.cpp read_spec.cpp
          write_problem.cpp
  PUBLIC convc_support
  PRIVATE nlohmann_json::nlohmann_json)
# Tensors have millions of elements, so these loops are optimised in every configuration.
set_source_files_properties(array.cpp PROPERTIES COMPILE_OPTIONS -O2)
