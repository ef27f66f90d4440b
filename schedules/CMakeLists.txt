convc_component(schedules
  SOURCES formats.cpp registry.cpp
          cpu/cost.cpp cpu/direct_nest.cpp cpu/loop_nest.cpp cpu/register_tile.cpp cpu/winograd_nest.cpp cpu/offer.cpp cpu/borders.cpp cpu/passes.cpp cpu/prefetch.cpp cpu/tiling.cpp
          arm/arm.cpp cpp/cpp.cpp x86/x86.cpp
          opencl/cost.cpp opencl/loop_nest.cpp opencl/offer.cpp opencl/private_sums.cpp
          opencl/staging.cpp opencl/tiling.cpp
  PUBLIC convc_generators
  PRIVATE convc_runtime)
convc_use_halide_header(convc_schedules cpu/direct_nest.cpp cpu/loop_nest.cpp cpu/register_tile.cpp cpu/winograd_nest.cpp cpu/borders.cpp cpu/passes.cpp cpu/prefetch.cpp
  opencl/loop_nest.cpp opencl/private_sums.cpp opencl/staging.cpp)
