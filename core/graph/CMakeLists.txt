convc_component(graph
  SOURCES arithmetic.cpp dim.cpp formula.cpp fusion.cpp graph.cpp half_storage.cpp layer_folding.cpp
          magnitudes.cpp rewrites.cpp zero_points.cpp zeros.cpp
  PUBLIC convc_layer)
# The reference's arithmetic forbids fused operations, and checks are too slow without optimisation.
set_source_files_properties(arithmetic.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=off")
