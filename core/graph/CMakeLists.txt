convc_component(graph
  SOURCES dim.cpp formula.cpp fusion.cpp graph.cpp layer_folding.cpp rewrites.cpp
  PUBLIC convc_layer)
