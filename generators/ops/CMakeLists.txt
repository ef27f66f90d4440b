set(sources formula.cpp functions.cpp integers.cpp operation.cpp)
convc_component(ops SOURCES ${sources} PUBLIC convc_conv convc_graph)
convc_use_halide_header(convc_ops ${sources})
