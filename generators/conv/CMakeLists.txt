convc_component(conv
  SOURCES axis_map.cpp geometry.cpp requantization.cpp winograd_matrices.cpp
          direct.cpp elements.cpp epilogue.cpp convolution.cpp output.cpp matrix_tile.cpp packing.cpp product.cpp
          inspection.cpp mending.cpp source.cpp winograd.cpp winograd_tiles.cpp
  PUBLIC convc_layer Halide::Halide)
convc_use_halide_header(convc_conv direct.cpp elements.cpp epilogue.cpp convolution.cpp output.cpp
  matrix_tile.cpp packing.cpp product.cpp source.cpp winograd.cpp winograd_tiles.cpp
  inspection.cpp mending.cpp)
