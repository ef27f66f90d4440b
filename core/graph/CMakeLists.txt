convc_component(graph
  SOURCES dim.cpp formula.cpp graph.cpp
  PUBLIC convc_layer)
