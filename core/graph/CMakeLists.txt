convc_component(graph
  SOURCES dim.cpp formula.cpp fusion.cpp graph.cpp half_storage.cpp layer_folding.cpp
          rewrites.cpp zero_points.cpp zeros.cpp
  PUBLIC convc_layer)
