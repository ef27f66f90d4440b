convc_component(reference
  SOURCES formula_machine.cpp interpreter.cpp reference.cpp requantize.cpp
  PUBLIC convc_graph)
# The rounding rules forbid fused operations, and checks are too slow without optimisation.
target_compile_options(convc_reference PRIVATE -O2 -ffp-contract=off)
