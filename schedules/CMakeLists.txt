set(lowering gates.cpp wasm/masks.cpp cpu/outlier_nest.cpp
  cpu/borders.cpp cpu/direct_nest.cpp cpu/loop_nest.cpp cpu/operation_nest.cpp cpu/passes.cpp
  cpu/prefetch.cpp cpu/register_tile.cpp cpu/transposes.cpp cpu/uneven_vectors.cpp
  cpu/wide_masks.cpp cpu/winograd_nest.cpp cpu/zeros.cpp
  opencl/loop_nest.cpp opencl/operation_nest.cpp opencl/private_sums.cpp opencl/staging.cpp opencl/transforms.cpp
  opencl/outliers.cpp opencl/matrix/frame.cpp)
convc_component(schedules
  SOURCES formats.cpp registry.cpp ${lowering}
          cpu/cost.cpp cpu/offer.cpp cpu/tiling.cpp cpu/traffic.cpp cpu/transform_cost.cpp
          arm/arm.cpp cpp/cpp.cpp wasm/wasm.cpp x86/x86.cpp
          opencl/cost.cpp opencl/depthwise_cost.cpp opencl/phone_cost.cpp opencl/offer.cpp opencl/tiling.cpp opencl/matrix/cost.cpp opencl/matrix/offer.cpp
  PUBLIC convc_conv convc_ops
  PRIVATE convc_runtime)
convc_use_halide_header(convc_schedules ${lowering})
convc_embed_files(convc_schedules matrix_sources "${CMAKE_CURRENT_SOURCE_DIR}/opencl/matrix"
  instructions.cl layout.cl product.cl)
