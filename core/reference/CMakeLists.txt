convc_component(reference
  SOURCES formula_machine.cpp graph_run.cpp interpreter.cpp reference.cpp requantize.cpp routines.cpp
  PUBLIC convc_graph)
# The rounding rules forbid fused operations.
target_compile_options(convc_reference PRIVATE -ffp-contract=off)
