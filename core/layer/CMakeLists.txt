convc_component(layer
  SOURCES array.cpp byte_products.cpp names.cpp npy.cpp plan.cpp problem.cpp read_problem.cpp read_spec.cpp
          write_problem.cpp
  PUBLIC convc_support
  PRIVATE nlohmann_json::nlohmann_json)
