convc_component(graph
  SOURCES dim.cpp formula.cpp fusion.cpp graph.cpp layer_folding.cpp rewrites.cpp zeros.cpp
  PUBLIC convc_layer)
